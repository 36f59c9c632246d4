# These need only tensorpath::conv, so they also build for another processor.
find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
add_executable(host_tests block_test.cpp gradients_test.cpp huge_values_test.cpp kernels_test.cpp
  onednn_test.cpp plan_test.cpp
  ../reference.cpp ../block_reference.cpp)
set_target_properties(host_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(../reference.cpp ../block_reference.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(host_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(host_tests PRIVATE tensorpath_conv GTest::gmock_main fmt::fmt-header-only
  OpenMP::OpenMP_CXX)
gtest_discover_tests(host_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS kernels)
