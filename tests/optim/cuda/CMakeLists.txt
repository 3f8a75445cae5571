if(COMMAND wick_add_simulated_suite)
  wick_add_simulated_suite(optim_cuda optimizers.c ../helpers.c)
endif()
