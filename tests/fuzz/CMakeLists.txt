include(Fuzzers.cmake)

# Instrumenting the vector loops would take most of the build's time, and the parsers hardly reach them.
if(WICK_FUZZ)
  get_directory_property(kernel_targets DIRECTORY ${PROJECT_SOURCE_DIR}/core/cpu BUILDSYSTEM_TARGETS)
  list(FILTER kernel_targets INCLUDE REGEX "^wick_cpu_")
  foreach(target IN LISTS kernel_targets)
    target_compile_options(${target} PRIVATE -O0 -g0 -fno-sanitize=all)
  endforeach()
endif()

foreach(format idx npy table tokens)
  wick_add_fuzzer(${format} ${format}.c seeds/${format})
endforeach()
