find_program(TENSORPATH_TEST_PYTHON NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/build/python-env/bin
  DOC "A Python with the packages of tests/python/environment.yml")

# Threads that spin would hold up the tests that run beside these.
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python OMP_WAIT_POLICY=passive
  TENSORPATH_BUILD=${PROJECT_BINARY_DIR})
if(TENSORPATH_SANITIZE)
  # Python is not instrumented, and frees little at exit. The sanitizer must load first, and
  # finds the function that throws only if the C++ runtime is there by then.
  foreach(library libasan.so libstdc++.so)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${library}
      OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
    string(APPEND preloaded "${path}:")
  endforeach()
  list(APPEND environment LD_PRELOAD=${preloaded} ASAN_OPTIONS=detect_leaks=0)
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME Python.${name} COMMAND ${TENSORPATH_TEST_PYTHON} -m pytest --quiet -ra
    -p no:cacheprovider ${file})
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
