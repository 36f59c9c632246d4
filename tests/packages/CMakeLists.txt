# scripts/test-packages tests the other packages, each of which takes a build of its own.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
set(trace ${PROJECT_SOURCE_DIR}/examples/gpt_bf16_vocab50257.pt.trace.json.gz)
if(TENSORPATH_SANITIZE)
  set(link_flags -fsanitize=address,undefined)
endif()

add_test(NAME Install.Files
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
add_test(NAME Install.Remove COMMAND ${CMAKE_COMMAND} -E rm -rf ${prefix} consumer)
add_test(NAME Install.ProgramFindsItsRecorder
  COMMAND ${prefix}/bin/tensorpath record --no-report -- printenv CUDA_INJECTION64_PATH)
add_test(NAME Install.AnotherProjectBuildsAgainstIt
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR}/examples/consumer consumer
    --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM}
    --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
      -DCMAKE_EXE_LINKER_FLAGS=${link_flags}
    --test-command consumer ${trace})

set_tests_properties(Install.Files PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(Install.Remove PROPERTIES FIXTURES_CLEANUP installed)
set_tests_properties(Install.ProgramFindsItsRecorder PROPERTIES FIXTURES_REQUIRED installed
  PASS_REGULAR_EXPRESSION "/prefix/lib/libtensorpath_recorder.so")
set_tests_properties(Install.AnotherProjectBuildsAgainstIt PROPERTIES FIXTURES_REQUIRED installed
  PASS_REGULAR_EXPRESSION "misaligned-dimension.*Sums: 3 5 7")
