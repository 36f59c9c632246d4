cmake_minimum_required(VERSION 3.22)
project(tensorpath VERSION 0.1.0 LANGUAGES CXX)

option(TENSORPATH_CONV_ONLY "Build only tensorpath::conv, which needs only fmt" OFF)
option(TENSORPATH_TESTS "Build the tests" OFF)
option(TENSORPATH_BENCH "Build the benchmarks' helpers" OFF)
option(TENSORPATH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENSORPATH_FUZZ "Link the fuzz targets with libFuzzer; needs Clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH "$ORIGIN/lib") # where scripts/bundle puts the libraries
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TENSORPATH_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TENSORPATH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(fmt 9 REQUIRED)
find_package(Threads REQUIRED)

# Compiles these folders as one unit, which makes a build and clang-tidy several times faster.
function(tensorpath_add_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  string(MAKE_C_IDENTIFIER ${ARGV1} group)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# Compiles a text file in, as tensorpath::data::NAME.
function(tensorpath_embed target name file)
  set(input ${PROJECT_SOURCE_DIR}/${file})
  set(output ${PROJECT_BINARY_DIR}/data/${name}.cpp)
  add_custom_command(OUTPUT ${output} DEPENDS ${input} cmake/embed.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${input} -DOUTPUT=${output}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  target_sources(${target} PRIVATE ${output})
endfunction()

# The convolution needs no shared library but the C++ runtime, so it can go into other processes.
add_library(tensorpath_conv STATIC)
add_library(tensorpath::conv ALIAS tensorpath_conv)
tensorpath_add_folders(tensorpath_conv src/cuda)
tensorpath_add_folders(tensorpath_conv src/conv)
tensorpath_add_folders(tensorpath_conv src/conv/recipes)
target_sources(tensorpath_conv PRIVATE src/base/text.cpp)
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/conv/kernels/*.cuh)
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  tensorpath_embed(tensorpath_conv ${name}_cuh ${kernel})
endforeach()
set_target_properties(tensorpath_conv PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tensorpath_conv PUBLIC include PRIVATE src)
target_compile_features(tensorpath_conv PUBLIC cxx_std_20)
target_link_libraries(tensorpath_conv PRIVATE fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})

if(TENSORPATH_CONV_ONLY)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(simdjson REQUIRED)
# These three do not ship a CMake package everywhere.
find_library(SQLITE_LIBRARY sqlite3 REQUIRED)
find_path(SQLITE_INCLUDE_DIR sqlite3.h REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_package(zlib-ng CONFIG QUIET)
find_package(Protobuf CONFIG QUIET)
if(Protobuf_FOUND)
  find_package(ONNX 1.16 CONFIG QUIET)
endif()

# What the program and its recorder share.
add_library(tensorpath_recording STATIC)
tensorpath_add_folders(tensorpath_recording src/recording src/machine_code src/record)
set_target_properties(tensorpath_recording PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tensorpath_recording PRIVATE src)
target_link_libraries(tensorpath_recording PRIVATE tensorpath_conv fmt::fmt-header-only)

# The driver loads this into other people's processes, so it brings its own C++ runtime, exports only
# its entry points, and stays loaded.
add_library(tensorpath_recorder MODULE)
tensorpath_add_folders(tensorpath_recorder src/record/injected)
target_include_directories(tensorpath_recorder PRIVATE src)
target_compile_definitions(tensorpath_recorder PRIVATE TENSORPATH_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensorpath_recorder PRIVATE tensorpath_recording fmt::fmt-header-only)
target_link_options(tensorpath_recorder PRIVATE LINKER:-z,nodelete LINKER:--as-needed
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/record/injected/exports.map)
if(NOT TENSORPATH_SANITIZE)
  target_link_options(tensorpath_recorder PRIVATE -static-libstdc++ -static-libgcc)
endif()

add_library(tensorpath STATIC)
add_library(tensorpath::tensorpath ALIAS tensorpath)
tensorpath_add_folders(tensorpath src/readers src/readers/input src/readers/database
  src/readers/trace_json src/readers/pytorch src/readers/xla src/readers/onnxruntime
  src/readers/tensorrt)
tensorpath_add_folders(tensorpath src/readers/recording src/readers/libraries src/readers/listings
  src/readers/ncu src/readers/nsys src/readers/nvprof src/readers/onednn src/readers/torch_table)
tensorpath_add_folders(tensorpath src/model src/classify src/collect src/collect/evidence src/cost
  src/devices)
tensorpath_add_folders(tensorpath src/rules src/rules/checks src/check)
tensorpath_add_folders(tensorpath src/api src/compare src/report)
target_sources(tensorpath PRIVATE src/base/data_table.cpp src/base/pattern.cpp)
foreach(name cpu_ratios devices kernel_names library_choices op_times)
  tensorpath_embed(tensorpath ${name} data/${name}.tsv)
endforeach()
target_link_libraries(tensorpath PUBLIC tensorpath_conv)
target_include_directories(tensorpath PUBLIC include PRIVATE src)
target_include_directories(tensorpath SYSTEM PRIVATE
  ${SQLITE_INCLUDE_DIR} ${PCRE2_INCLUDE_DIR} ${ZSTD_INCLUDE_DIR})
target_compile_features(tensorpath PUBLIC cxx_std_20)
target_compile_definitions(tensorpath PRIVATE TENSORPATH_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensorpath PRIVATE
  tensorpath_recording fmt::fmt nlohmann_json::nlohmann_json simdjson::simdjson
  ${SQLITE_LIBRARY} ${PCRE2_LIBRARY} ${ZSTD_LIBRARY})
if(ONNX_FOUND)
  tensorpath_add_folders(tensorpath src/readers/onnx)
  tensorpath_add_folders(tensorpath src/fix src/fix/rewrites)
  target_link_libraries(tensorpath PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
  target_compile_definitions(tensorpath PRIVATE TENSORPATH_ONNX)
endif()
if(TARGET zlib-ng::zlib)
  target_link_libraries(tensorpath PRIVATE zlib-ng::zlib)
  target_compile_definitions(tensorpath PRIVATE TENSORPATH_ZLIB_NG)
else()
  find_package(ZLIB REQUIRED)
  target_link_libraries(tensorpath PRIVATE ZLIB::ZLIB)
endif()

add_executable(tensorpath_cli)
tensorpath_add_folders(tensorpath_cli src/cli)
set_target_properties(tensorpath_cli PROPERTIES OUTPUT_NAME tensorpath)
target_include_directories(tensorpath_cli PRIVATE src)
target_link_libraries(tensorpath_cli PRIVATE tensorpath CLI11::CLI11 fmt::fmt)
add_dependencies(tensorpath_cli tensorpath_recorder)

if(TENSORPATH_BENCH)
  add_executable(peer bench/peer.cpp)
  target_include_directories(peer PRIVATE src)
  target_link_libraries(peer PRIVATE tensorpath simdjson::simdjson)

  # Python loads this beside PyTorch, so it brings its own C++ runtime and keeps that to itself.
  add_library(conv_bridge MODULE bench/conv/bridge.cpp)
  target_link_libraries(conv_bridge PRIVATE tensorpath_conv)
  if(NOT TENSORPATH_SANITIZE)
    target_link_options(conv_bridge PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  endif()
endif()

if(TENSORPATH_TESTS OR TENSORPATH_FUZZ)
  enable_testing()
  add_subdirectory(tests)
endif()
