include(CheckLanguage)
check_language(CXX)
wick_require(WICK_BUILD_TESTS "${CMAKE_CXX_COMPILER}" "a C++ compiler for the tests" g++)
find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(CHECK IMPORTED_TARGET check)
endif()
wick_require(WICK_BUILD_TESTS "${CHECK_FOUND}" "Check, through pkg-config" "check and pkg-config")
if(NOT WICK_BUILD_TESTS)
  return()
endif()
enable_language(CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(wick_test_support STATIC support/main.c support/assertions.c support/faults.c)
target_include_directories(wick_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(wick_test_support PUBLIC
  WICK_SOURCE_DIR="${PROJECT_SOURCE_DIR}" WICK_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(wick_test_support PUBLIC wick_static wick_dependencies PkgConfig::CHECK)
# Tests spend their time in the library, so they are built for quick compiling and good call sites. Check's macros
# leave out variadic arguments, which -Wpedantic reports.
target_compile_options(wick_test_support PUBLIC -O0 -g -Wno-pedantic -Wno-format-extra-args)

# wick_add_suite(NAME SOURCE...): a Check program, test_NAME, that CTest runs. It can reach the library's internals.
function(wick_add_suite name)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE wick_test_support)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

foreach(directory core core/cpu core/ops core/programs nn optim cuda optim/cuda train/checkpoint train/data train/loop
    examples models dist tools selftest bench fuzz embedding docs abi install)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/CMakeLists.txt)
    add_subdirectory(${directory})
  endif()
endforeach()
