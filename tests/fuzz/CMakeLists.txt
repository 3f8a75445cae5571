include(Fuzzers.cmake)
foreach(format idx npy table tokens)
  wick_add_fuzzer(${format} ${format}.c seeds/${format})
endforeach()
