# The simulator of ReRAM processing-in-memory, and `pim`.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(tensorpath SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
tensorpath_add_folders(tensorpath src/pim src/pim/analog src/pim/cost src/pim/digital src/pim/report)
set_source_files_properties(src/api/pim.cpp src/api/pim_modules.cpp PROPERTIES UNITY_GROUP src_pim)

# The loops over every cell are optimised in every build, or the tests would take minutes.
set_source_files_properties(src/pim/analog/crossbars.cpp src/pim/digital/array.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS "$<IF:$<BOOL:${TENSORPATH_SANITIZE}>,-O1,-O3>;-ffp-contract=off;-fno-trapping-math")

if(TENSORPATH_BENCH)
  add_executable(nor_exactness bench/nor_exactness.cpp)
  target_include_directories(nor_exactness PRIVATE src tests)
  target_link_libraries(nor_exactness PRIVATE tensorpath fmt::fmt)
endif()
