find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h PATHS /usr/local/cuda
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)

# Each has the file name of the library that it stands in for.
function(add_stand_in source name)
  add_library(stand_in_${source} SHARED stand_in/${source}.cpp)
  set_target_properties(stand_in_${source} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX "")
  target_include_directories(stand_in_${source} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endfunction()
add_stand_in(cupti libcupti.so.13)
add_stand_in(cublaslt libcublasLt.so.13)
add_stand_in(torch libtorch_cpu.so)
target_link_libraries(stand_in_cublaslt PRIVATE stand_in_cupti)

add_executable(stand_in_program stand_in/program.cpp)
set_target_properties(stand_in_program PROPERTIES ENABLE_EXPORTS ON)
target_compile_options(stand_in_program PRIVATE -O0)
target_include_directories(stand_in_program PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stand_in_program PRIVATE stand_in_cupti stand_in_cublaslt tensorpath_conv)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(record_tests ${sources})
set_target_properties(record_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(record_tests PRIVATE -O0)
target_compile_definitions(record_tests PRIVATE
  TENSORPATH_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TENSORPATH_CXX="${CMAKE_CXX_COMPILER}"
  TENSORPATH_CUDA_HEADERS="${NVTX_INCLUDE_DIR}")
target_link_libraries(record_tests PRIVATE
  fuzz_targets tensorpath_capture_launcher GTest::gmock_main fmt::fmt nlohmann_json::nlohmann_json)
add_dependencies(record_tests tensorpath_cli stand_in_program stand_in_torch)
if(NVTX_INCLUDE_DIR)
  target_include_directories(stand_in_program SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_compile_definitions(record_tests PRIVATE TENSORPATH_HAS_NVTX)
endif()
gtest_discover_tests(record_tests DISCOVERY_MODE PRE_TEST)
