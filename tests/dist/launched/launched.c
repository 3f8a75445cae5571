/* Whole programs under mpirun: how they start and end, and the examples. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/support/mpirun.h"
#include "tests/support/test.h"

#define SCENARIO WICK_BINARY_DIR "/tests/bin/ranks_scenario "

enum { TIMED_OUT = 124 };

static char output[1 << 16];

static void launch(const char *arguments, bool succeeds) {
    char command[4096];
    snprintf(command, sizeof command, "unset OMP_NUM_THREADS; " TEST_MPIRUN "%s 2>&1", arguments);
    FILE *pipe = popen(command, "r"); // NOLINT(cert-env33-c)
    ck_assert_ptr_nonnull(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    int status = pclose(pipe);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) != TIMED_OUT && (WEXITSTATUS(status) == 0) == succeeds,
                  "status %d: %.3000s", status, output);
}

#define assert_printed(text) ck_assert_msg(strstr(output, text), "no '%s' in: %.3000s", text, output)

TEST(pmix_alone_is_recognised_and_shutdown_ends_mpi) {
    launch("-n 2 " SCENARIO "pmix", true);
    assert_printed("rank 1: sum 2, local rank 1 of 2, threads shared");
    assert_printed("barrier(): MPI has ended");
}

TEST(a_rank_that_exits_early_gives_the_others_an_error) {
    launch("-n 2 " SCENARIO "exit", false);
    assert_printed("allreduce_(): rank 1 has freed the communicator or exited");
}

/* Left to itself mpirun would end the others first. srun does not, and neither does a shell that hides the death. */
TEST(a_killed_rank_gives_the_others_an_error) {
    launch("-n 3 sh -c '" SCENARIO "die; [ $? = 137 ] && exec sleep 600; exit 1'", false);
    assert_printed("allreduce_(): rank 2 has died");
}

TEST(a_rank_that_hangs_holds_up_neither_a_collective_nor_the_exit) {
    launch("-n 2 " SCENARIO "hang", false);
    assert_printed("rank 0 waited 2 s for rank 1");
}

#if WICK_BUILD_PROGRAMS
#define PROGRAM(name) WICK_BINARY_DIR "/bin/" name " "

#ifdef WICK_SIMULATOR
enum { DEVICES = 2 };
/* Each rank sees one GPU, as under Slurm. */
#define ON_GPUS \
    "-x WICK_CUDA_PLUGIN=" WICK_SIMULATOR " -x WICK_NCCL_LIBRARY=" WICK_SIMULATOR \
    " sh -c 'CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec \"$@\" --device cuda' - "
#else
enum { DEVICES = 1 };
#define ON_GPUS ""
#endif
#define ON_DEVICE(i, command) ((i) ? "-n 2 " ON_GPUS command : "-n 2 " command)

TEST_EACH(wick_allreduce_checks_and_times_each_size, DEVICES) {
    launch(ON_DEVICE(_i, PROGRAM("wick-allreduce") "--min-bytes 256 --max-bytes 1024 --rounds 1"), true);
    assert_printed(_i ? "raw is ncclAllReduce" : "raw is MPI_Allreduce");
    assert_printed("        1024 ");
    ck_assert_msg(!strstr(output, " - "), "no raw call in: %s", output);
}

TEST_EACH(the_tensor_parallel_example_follows_one_process, DEVICES) {
    launch(ON_DEVICE(_i, PROGRAM("wick-tensor-parallel") "--steps 3"), true);
    assert_printed("step   3");
}
#endif
