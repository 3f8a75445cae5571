# wick_add_fuzzer(NAME SOURCE SEED_DIR): SOURCE defines LLVMFuzzerTestOneInput, with the help of fuzz.h.
#
# With WICK_FUZZ on, as scripts/fuzz sets it, this makes the libFuzzer program fuzz/bin/NAME. Otherwise it makes a test,
# fuzz_NAME, that runs each seed once, so that a finding kept as a seed stays fixed under any compiler.
include_guard(GLOBAL)
option(WICK_FUZZ "Build the fuzzers with libFuzzer, which needs clang and WICK_SANITIZE=fuzzer-no-link,..." OFF)
add_custom_target(fuzzers)

function(wick_add_fuzzer name source seed_dir)
  get_filename_component(seed_dir ${seed_dir} ABSOLUTE)
  add_executable(fuzz_${name} ${source} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fuzz.c)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_${name} PRIVATE wick_static wick_dependencies)
  add_dependencies(fuzzers fuzz_${name})
  if(WICK_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz/bin)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz/seeds)
    file(CREATE_LINK ${seed_dir} ${PROJECT_BINARY_DIR}/fuzz/seeds/${name} SYMBOLIC)
  else()
    target_sources(fuzz_${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/replay.c)
    file(GLOB seeds CONFIGURE_DEPENDS ${seed_dir}/*)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds})
  endif()
endfunction()
