/* The main function of the tests on many ranks. It starts itself under mpirun, as a host program with its own MPI. An
 * argument runs only the tests whose names hold it. */
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <wick/mpi.h>

#include "tests/dist/ranks.h"
#include "tests/support/mpirun.h"

enum { MAX_TESTS = 512, RANKS = 4, NAP_MICROSECONDS = 500 };

typedef struct {
    const char *name;
    ranks_test_fn body;
    int least, most;
    bool takes_device;
} ranks_test;

static ranks_test tests[MAX_TESTS];
static int test_count;

static struct {
    const char *name;
    int rank, size;
    MPI_Comm mpi;
    bool may_leak;
} running;

void ranks_register(const char *name, ranks_test_fn test, int least, int most, bool takes_device) {
    if (test_count == MAX_TESTS || least < 1 || most > RANKS) {
        abort();
    }
    tests[test_count++] = (ranks_test){name, test, least, most, takes_device};
}

/* Check's assertions end in these two. Its own runner would fork, which MPI does not survive. */
// NOLINTBEGIN(bugprone-reserved-identifier)
void _mark_point(const char *file, int line) {
    (void)file;
    (void)line;
}

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, msg);
    vsnprintf(text, sizeof text, msg ? msg : expr, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d:F: %s, rank %d of %d: %s\n", file, line, running.name, running.rank, running.size, text);
    _exit(EXIT_FAILURE);
}
// NOLINTEND(bugprone-reserved-identifier)

/* Ranks that have nothing to do leave the cores to those that have. */
static void meet(MPI_Comm mpi) {
    MPI_Request request;
    MPI_Ibarrier(mpi, &request);
    for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !is_done;) {
        usleep(NAP_MICROSECONDS);
    }
}

void ranks_meet(void) {
    meet(running.mpi);
}

wk_comm *ranks_new_comm(const wk_comm_options *options) {
    return wk_comm_from_mpi(running.mpi, options);
}

void ranks_allow_leaks(void) {
    running.may_leak = true;
}

static void run(const ranks_test *test, const char *root, wk_device_type type) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s-%d", root, test->name, running.size);
    mkdir(folder, S_IRWXU);
    ck_assert_int_eq(chdir(folder), 0);
    running.may_leak = false;
    wk_set_check_aliasing(true);
    wk_set_grad_enabled(true);
    wk_manual_seed(0);
    wk_scope scope = wk_scope_begin();
    size_t live_at_start = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    wk_comm *comm = ranks_new_comm(NULL);
    wk_device device = WK_CPU;
    wk_comm_device(comm, type, &device);
    assert_ok();
    test->body(comm, running.rank, running.size, device);
    assert_ok();
    wk_comm_free(comm);
    wk_scope_end(scope, NULL);
    assert_ok();
    size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
    ck_assert_msg(running.may_leak || live == live_at_start, "%zu bytes leaked", live - live_at_start);
}

static int run_all(const char *word, const char *root, wk_device_type type) {
    MPI_Comm firsts[RANKS + 1];
    int level = 0, runs = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &running.rank);
    for (int size = 1; size <= RANKS; size++) {
        MPI_Comm_split(MPI_COMM_WORLD, running.rank < size ? 0 : MPI_UNDEFINED, 0, &firsts[size]);
    }
    for (const ranks_test *test = tests; test < tests + test_count; test++) {
        bool is_chosen = strstr(test->name, word) && (type == WK_DEVICE_CPU || test->takes_device);
        for (int size = test->least; is_chosen && size <= test->most; size++, runs++) {
            running.name = test->name;
            running.size = size;
            running.mpi = firsts[size];
            if (running.rank < size) {
                run(test, root, type);
            }
            meet(MPI_COMM_WORLD);
        }
    }
    if (running.rank == 0) {
        printf("%d runs passed\n", runs);
    }
    MPI_Finalize();
    return runs ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    const char *word = argc > 1 ? argv[1] : "", *root = getenv("WICK_TEST_FOLDER");
    if (root) {
        return run_all(word, root, strstr(basename(argv[0]), "cuda") ? WK_DEVICE_CUDA : WK_DEVICE_CPU);
    }
    setenv("WICK_CHECK_ALIASING", "1", 1);
    setenv("WICK_SIM_DEVICES", "4", 0);
    setenv("WICK_COMM_TIMEOUT", "300", 0);
    execlp("sh", "sh", "-c",
           "folder=$(mktemp -d) && WICK_TEST_FOLDER=$folder " TEST_MPIRUN
           "-n 4 \"$0\" \"$1\"; status=$?; rm -rf \"$folder\"; exit $status",
           argv[0], word, (char *)NULL);
    perror("sh");
    return EXIT_FAILURE;
}
