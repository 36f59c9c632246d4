find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Our warnings are not for nanobind's own sources.
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wshadow)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

# The domain keeps it apart from other nanobind modules, which may have another C++ runtime.
nanobind_add_module(_native STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN tensorpath)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
target_sources(_native PRIVATE ${sources})
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_native PRIVATE -Wshadow)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_native PRIVATE tensorpath fmt::fmt-header-only OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# It is loaded into other people's processes, so it exports nothing of the static libraries.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(_native tensorpath_cli)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native DESTINATION tensorpath COMPONENT program)
  return()
endif()

# With links to the sources beside the module, this build folder can go on PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tensorpath)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB old_entries ${package}/*)
foreach(entry IN LISTS old_entries)
  if(IS_SYMLINK ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package}/_program/bin)
file(CREATE_LINK ../../../../tensorpath ${package}/_program/bin/tensorpath SYMBOLIC)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensorpath tensorpath/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensorpath/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
