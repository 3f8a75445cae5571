/* The start of an mpirun command line that stays on loopback and lets ranks share cores. The count of ranks follows. */
#ifndef WICK_TESTS_SUPPORT_MPIRUN_H
#define WICK_TESTS_SUPPORT_MPIRUN_H

/* The limit is only against hangs. Open MPI does not free all that it allocates, so the tests count Wick's own bytes.
 */
#define TEST_MPIRUN \
    "env LSAN_OPTIONS=detect_leaks=0 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " \
    "timeout -k 5 900 mpirun --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader " \
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0 "

#endif
