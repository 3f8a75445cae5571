# found/ and fetched/ are users' projects, which scripts/check-install builds outside the tree.
wick_add_program(ask_for_gpu ask_for_gpu.c)
if(NOT WICK_WITH_CUDA)
  add_test(NAME cuda_names_its_switch COMMAND ask_for_gpu)
  set_tests_properties(cuda_names_its_switch PROPERTIES PASS_REGULAR_EXPRESSION "no device cuda:0.*WICK_WITH_CUDA=OFF")
endif()
