/* A program that leaves MPI to Wick. Its last rank ends in the way that the argument names, and the others print what
 * their next collective says. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <wick/wick.h>

static void report(int rank) {
    printf("rank %d: status %d %s\n", rank, (int)wk_error(), wk_error_message());
    fflush(stdout);
}

int main(int argc, char **argv) {
    const char *fate = argc > 1 ? argv[1] : "";
    if (strcmp(fate, "pmix") == 0) {
        unsetenv("OMPI_COMM_WORLD_SIZE"); /* srun --mpi=pmix does not set it */
    }
    int threads_alone = wk_get_num_threads();
    wk_comm *comm = wk_comm_new(NULL);
    wk_comm_options options = WK_COMM_DEFAULTS;
    int rank = wk_comm_rank(comm), size = wk_comm_size(comm);
    if (strcmp(fate, "hang") == 0) {
        options.timeout = rank == size - 1 ? 0 : 2;
        wk_barrier(comm);
        comm = wk_comm_new(&options);
    }
    wk_tensor *t = wk_ones(WK_INTS(1 << 20), WK_F32, WK_CPU);
    wk_barrier(comm);
    if (rank == size - 1 && strcmp(fate, "exit") == 0) {
        return EXIT_SUCCESS;
    }
    if (rank == size - 1 && strcmp(fate, "die") == 0) {
        raise(SIGKILL);
    }
    if (rank == size - 1 && strcmp(fate, "hang") == 0) {
        pause();
    }
    double sum = wk_item(wk_max(wk_allreduce_(comm, t, WK_REDUCE_SUM)));
    report(rank);
    if (wk_error()) {
        return EXIT_FAILURE;
    }
    int share = threads_alone / size > 1 ? threads_alone / size : 1;
    printf("rank %d: sum %g, local rank %d of %d, threads %s\n", rank, sum, wk_comm_local_rank(comm),
           wk_comm_local_size(comm), wk_get_num_threads() == share ? "shared" : "not shared");
    wk_shutdown();
    wk_barrier(comm);
    report(rank);
    wk_comm_free(comm);
    return EXIT_SUCCESS;
}
