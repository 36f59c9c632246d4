# Each folder src/LAYER/NAME is an entry, and the library tensorpath_LAYER_NAME. It is compiled as
# one unit, which makes a build and clang-tidy several times faster.
#
# USES        the entries that it includes; scripts/check_layers.py holds it to them
# LIBRARIES   what it links from outside
# APART       subfolders that form a second unit, so that two cores can share the work
# WITHOUT     files and subfolders that this build lacks the libraries for
# STANDALONE  it goes into other people's processes, and so needs no shared library of fmt
# COLD        it runs once for each report, plan or launch, so a quick build matters more than its speed
function(tensorpath_entry name)
  cmake_parse_arguments(PARSE_ARGV 1 entry "STANDALONE;COLD;MODULE" "" "USES;LIBRARIES;APART;WITHOUT")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME layer)
  set(target tensorpath_${layer}_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  foreach(part IN LISTS entry_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/${name}/${part}(/|$)")
  endforeach()
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  foreach(folder IN LISTS entry_APART)
    file(GLOB apart ${name}/${folder}/*.cpp)
    set_source_files_properties(${apart} PROPERTIES UNITY_GROUP ${name}_apart)
  endforeach()

  if(entry_MODULE)
    add_library(${target} MODULE ${sources})
  else()
    add_library(${target} STATIC ${sources})
    target_link_libraries(tensorpath_${layer} INTERFACE ${target})
    set_property(GLOBAL APPEND PROPERTY tensorpath_libraries ${target})
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM entry_USES REPLACE "(.+)/(.+)" "tensorpath_\\1_\\2")
  target_link_libraries(${target} PRIVATE ${entry_USES} ${entry_LIBRARIES})
  if(entry_STANDALONE)
    target_link_libraries(${target} PRIVATE fmt::fmt-header-only)
  else()
    target_link_libraries(${target} PRIVATE fmt::fmt)
  endif()
  if(entry_COLD)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()

# Adds the entries of src/NAME, and the target tensorpath_NAME, which stands for all of them.
function(tensorpath_layer name)
  add_library(tensorpath_${name} INTERFACE)
  set_property(GLOBAL APPEND PROPERTY tensorpath_libraries tensorpath_${name})
  add_subdirectory(src/${name})
endfunction()

# Loops over millions of values are optimised in every build, or the tests would take minutes. How
# they are compiled must not change how they round.
function(tensorpath_hot_loops)
  cmake_parse_arguments(PARSE_ARGV 0 loops "" "" "OPTIONS")
  set(options $<IF:$<BOOL:${TENSORPATH_SANITIZE}>,-O1,-O3> -ffp-contract=off ${loops_OPTIONS})
  set_source_files_properties(${loops_UNPARSED_ARGUMENTS} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_OPTIONS "${options}")
endfunction()

# Compiles a text file in, as tensorpath::data::NAME.
function(tensorpath_embed target name input)
  cmake_path(ABSOLUTE_PATH input BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(output ${PROJECT_BINARY_DIR}/data/${name}.cpp)
  add_custom_command(OUTPUT ${output} DEPENDS ${input} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${input} -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  target_sources(${target} PRIVATE ${output})
endfunction()
