/* Tests on many ranks. One mpirun of four runs them all, each on the first few ranks, one after another.
 *
 * A test gets a communicator of its own, a fresh working directory that its ranks share, a scope, alias checks and seed
 * 0. It fails if it leaves an error pending or any of the library's memory live. The first failure ends the run. */
#ifndef WICK_TESTS_DIST_RANKS_H
#define WICK_TESTS_DIST_RANKS_H

#include "tests/support/test.h"

typedef void (*ranks_test_fn)(wk_comm *comm, int rank, int size, wk_device device);
void ranks_register(const char *name, ranks_test_fn test, int least, int most, bool takes_device);

#define RANKS_TEST_OF(name, least, most, takes_device) \
    static void name(wk_comm *comm, int rank, int size, wk_device device); \
    __attribute__((constructor)) static void name##_register(void) { \
        ranks_register(#name, name, least, most, takes_device); \
    } \
    static void name(wk_comm *comm __attribute__((unused)), int rank __attribute__((unused)), \
                     int size __attribute__((unused)), wk_device device __attribute__((unused)))

/* RANKS_TEST(a_sentence, 2, 4) { ... } runs on 2, 3 and 4 ranks, and sees `comm`, `rank` and `size`. */
#define RANKS_TEST(name, least, most) RANKS_TEST_OF(name, least, most, false)
/* The same with this rank's `device`: the CPU in test_ranks, and a simulated GPU in test_ranks_cuda. */
#define DEVICE_RANKS_TEST(name, least, most) RANKS_TEST_OF(name, least, most, true)

/* Another communicator on the running test's ranks, made by wk_comm_from_mpi. All of them call it. */
wk_comm *ranks_new_comm(const wk_comm_options *options);
/* A barrier of the test's ranks that needs no communicator of Wick's. */
void ranks_meet(void);
/* For a test that breaks a communicator in the middle of a collective, whose buffers MPI then keeps. */
void ranks_allow_leaks(void);

#endif
