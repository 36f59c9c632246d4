# The emulator of Tensor Core arithmetic, and `probe`.
tensorpath_add_folders(tensorpath src/numerics src/probe/numerics)
tensorpath_add_folders(tensorpath src/probe/speed)
tensorpath_embed(tensorpath multiply_cuh src/probe/numerics/multiply.cuh)
set_source_files_properties(src/api/probe.cpp src/probe/numerics/report_json.cpp
  src/probe/numerics/report_sections.cpp PROPERTIES UNITY_GROUP src_probe_speed)

# The loops over millions of values are optimised in every build, or the tests would take minutes.
set(loops src/numerics/emulator.cpp src/numerics/rounding.cpp src/numerics/scalar.cpp
  src/numerics/threads.cpp src/probe/numerics/agreement.cpp src/probe/numerics/experiments.cpp
  src/probe/numerics/hard_cases.cpp src/probe/numerics/yardsticks.cpp)
if(hwy_FOUND AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|aarch64|arm64")
  list(APPEND loops src/numerics/simd/vector.cpp)
  target_sources(tensorpath PRIVATE src/numerics/simd/vector.cpp)
  target_link_libraries(tensorpath PRIVATE hwy::hwy)
  set_source_files_properties(src/numerics/scalar.cpp PROPERTIES
    COMPILE_DEFINITIONS TENSORPATH_NUMERICS_HIGHWAY)
endif()
set_source_files_properties(${loops} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<IF:$<BOOL:${TENSORPATH_SANITIZE}>,-O1,-O3>;-ffp-contract=off")

if(TENSORPATH_BENCH)
  add_executable(numerics_bench bench/numerics.cpp)
  target_include_directories(numerics_bench PRIVATE src)
  target_link_libraries(numerics_bench PRIVATE tensorpath fmt::fmt)
endif()
if(TENSORPATH_TESTS OR TENSORPATH_FUZZ)
  add_subdirectory(tests/probe)
endif()
