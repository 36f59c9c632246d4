# The GPU's kernels need no shared library but the C++ runtime. The CPU's libraries are loaded only
# by a program that calls plan().
tensorpath_entry(common COLD STANDALONE USES core/model hardware/cuda)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.cuh)
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  tensorpath_embed(tensorpath_kernels_common ${name}_cuh ${kernel})
endforeach()

tensorpath_entry(conv_gpu COLD STANDALONE USES kernels/common)

if(NOT highway)
  list(APPEND lacking simd)
endif()
if(NOT onednn)
  list(APPEND lacking onednn)
endif()
tensorpath_entry(conv_cpu STANDALONE USES kernels/common LIBRARIES OpenMP::OpenMP_CXX ${highway}
  ${onednn} WITHOUT ${lacking})
# Which kernel variant computes a result must not change how it rounds.
set_source_files_properties(conv_cpu/simd/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -ffp-contract=off)

tensorpath_entry(norm STANDALONE USES kernels/common)
tensorpath_entry(plan STANDALONE USES kernels/conv_gpu kernels/conv_cpu)
