/* wick-selftest as a user runs it, and those of its contracts that a machine with no GPU can try. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/support/test.h"
#include "tools/selftest/contracts.h"

#define LIBRARIES WICK_BINARY_DIR "/lib/"

/* Checks the exit status, and that the last line of output holds `words`. */
static void expect(const char *arguments, int status, const char *words) {
    char command[4096], line[4096] = "";
    snprintf(command, sizeof command, "'%s/bin/wick-selftest' %s 2>&1", WICK_BINARY_DIR, arguments);
    FILE *output = popen(command, "r");
    ck_assert_ptr_nonnull(output);
    while (fgets(line, sizeof line, output)) {
    }
    int ended = pclose(output);
    ck_assert_msg(WIFEXITED(ended) && WEXITSTATUS(ended) == status && strstr(line, words), "%s: status %#x, \"%s\"",
                  arguments, ended, line);
}

TEST(the_last_line_counts_the_chosen_tests) {
    expect("neg", 0, " passed, 0 failed\n");
    expect("--check strides neg abs sign", 0, "3 passed, 0 failed\n");
    expect("--check strides --part 1/2 neg abs sign", 0, "2 passed, 0 failed\n");
    expect("--check strides --part 2/2 neg abs sign", 0, "1 passed, 0 failed\n");
}

TEST(a_run_of_no_test_is_no_success) {
    expect("--check 'out equals' zeros", 1, "0 passed, 0 failed\n");
}

TEST(wrong_usage_exits_with_2) {
    static const char *const wrong[] = {"--device tpu",   "--device", "--part 3/2", "--part 1",
                                        "--check absent", "--fast",   "nothing"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        expect(wrong[i], 2, "--help");
    }
    expect("--help", 0, "wrong usage");
}

TEST(a_missing_plugin_is_an_error) {
    setenv("WICK_CUDA_PLUGIN", LIBRARIES "none.so", 1);
    expect("--device cuda", 1, "no CUDA");
}

#if HAS_SIMULATOR
TEST(a_device_that_fails_gives_failed_tests) {
    setenv("WICK_CUDA_PLUGIN", LIBRARIES "libwick_cuda_sim.so", 1);
    expect("--device cuda:1 --check CPU neg", 0, "1 passed, 0 failed\n");
    expect("--device cuda:2", 1, "cuda:2");
    setenv("WICK_SIM_MEMORY", "1000", 1);
    expect("--device cuda --check strides neg", 1, " failed\n");
    expect("--device cuda contracts", 1, "0 passed");
    setenv("WICK_SIM_ERROR", "35", 1);
    expect("--device cuda", 1, "driver");
}

/* Returns how many applied. */
static int assert_contracts_hold(const char *path) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(module, "%s", dlerror());
    contract_runner *run = (contract_runner *)dlsym(module, CONTRACT_RUNNER);
    int held = 0;
    contract_outcome outcome;
    for (int i = 0; (outcome = run(i, 0)).name; i++) {
        ck_assert_msg(outcome.verdict != CONTRACT_BROKEN, "%s: %s", outcome.name, outcome.detail);
        held += outcome.verdict == CONTRACT_HOLDS;
    }
    return held;
}

TEST(the_contracts_about_no_driver_hold_on_the_doubles) {
    setenv("WICK_SIM_ERROR", "35", 1);
    ck_assert_int_eq(assert_contracts_hold(LIBRARIES "libwick_cuda_sim_contracts.so"), 2);
}

#if HAS_REAL_CONTRACTS && !defined(__SANITIZE_ADDRESS__) /* the real runtime keeps memory to the end */
/* With no driver those are the two about that, and with a GPU all the others. */
TEST(the_contracts_that_apply_here_hold_on_the_real_libraries) {
    int held = assert_contracts_hold(LIBRARIES "libwick_cuda_contracts.so");
    ck_assert(held >= 2 || dlopen("libcuda.so.1", RTLD_LAZY)); /* a driver with no GPU leaves none */
}
#endif
#endif
