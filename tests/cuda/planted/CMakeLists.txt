wick_add_suite(planted_bugs test.c)
wick_simulate(test_planted_bugs bugs.cu)
