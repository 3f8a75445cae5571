/* The self-test's collectives. Any rank can work out every rank's operand, so the reference is plain ops on the CPU. */
#include "tools/selftest/collectives.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wick/wick.h>

enum { MAX_RANKS = 8, TIMEOUT_SECONDS = 60, COLUMNS = 37 };

typedef struct {
    wk_comm *comm;
    int rank, size;
} world;

/* [2 * ranks, COLUMNS], column-major. One rank in three has a 2 where the others have a 1, so all results are exact. */
static wk_tensor *operand_of(const world *w, int rank, wk_dtype dtype) {
    double values[2 * MAX_RANKS * COLUMNS];
    for (int i = 0; i < 2 * w->size * COLUMNS; i++) {
        values[i] = (rank + i + i / 7) % 3 == 0 ? 2 : 1;
    }
    wk_tensor *t = wk_from_array(values, WK_INTS(COLUMNS, 2 * (int64_t)w->size), WK_F64, WK_CPU);
    return wk_transpose(wk_to_dtype(t, dtype), 0, 1);
}

static wk_tensor *own_operand(const world *w, wk_dtype dtype) {
    return wk_transpose(wk_to_device(wk_transpose(operand_of(w, w->rank, dtype), 0, 1), WK_CUDA(w->rank)), 0, 1);
}

static wk_tensor *reduced(const world *w, wk_reduce_op op) {
    static wk_tensor *(*const combine[])(wk_tensor *, wk_tensor *) = {[WK_REDUCE_SUM] = wk_add,
                                                                      [WK_REDUCE_MEAN] = wk_add,
                                                                      [WK_REDUCE_MIN] = wk_minimum,
                                                                      [WK_REDUCE_MAX] = wk_maximum,
                                                                      [WK_REDUCE_PRODUCT] = wk_mul};
    wk_tensor *result = operand_of(w, 0, WK_F64);
    for (int rank = 1; rank < w->size; rank++) {
        result = combine[op](result, operand_of(w, rank, WK_F64));
    }
    return op == WK_REDUCE_MEAN ? wk_div_scalar(result, w->size) : result;
}

static bool is_close(wk_tensor *actual, wk_tensor *expected, double tolerance) {
    wk_tensor *found = wk_to_dtype(wk_to_device(wk_detach(actual), WK_CPU), WK_F64);
    return wk_numel(found) == wk_numel(expected) && wk_item(wk_max(wk_abs(wk_sub(found, expected)))) <= tolerance;
}

/* A test makes all its collectives even after a wrong value, so that the ranks stay in step. */

static bool allreduce_is_right(const world *w) {
    bool right = true;
    for (wk_dtype dtype = WK_F32; dtype <= WK_U8; dtype++) {
        for (wk_reduce_op op = WK_REDUCE_SUM; op <= WK_REDUCE_PRODUCT; op++) {
            if (op != WK_REDUCE_MEAN || wk_dtype_is_floating_point(dtype)) {
                double rounding = op != WK_REDUCE_MEAN ? 0 : dtype == WK_BF16 ? 0x1p-4 : 0x1p-19;
                right &= is_close(wk_allreduce_(w->comm, own_operand(w, dtype), op), reduced(w, op), rounding);
            }
        }
    }
    return right;
}

static bool the_other_collectives_are_right(const world *w) {
    wk_tensor *all[MAX_RANKS];
    for (int rank = 0; rank < w->size; rank++) {
        all[rank] = operand_of(w, rank, WK_F64);
    }
    wk_tensor *own_rows = wk_slice(reduced(w, WK_REDUCE_SUM), 0, 2 * (int64_t)w->rank, 2 * (int64_t)w->rank + 2, 1);
    bool right = is_close(wk_broadcast_(w->comm, own_operand(w, WK_BF16), w->size - 1), all[w->size - 1], 0);
    right &= is_close(wk_allgather(w->comm, own_operand(w, WK_I64)), wk_cat((wk_tensors){all, (size_t)w->size}, 0), 0);
    right &= is_close(wk_reduce_scatter(w->comm, own_operand(w, WK_F32), WK_REDUCE_SUM), own_rows, 0);
    return wk_barrier(w->comm) == WK_OK && right;
}

static bool gradients_are_summed_over_the_ranks(const world *w) {
    wk_tensor *leaf = wk_requires_grad_(wk_detach(own_operand(w, WK_F32)), true);
    wk_backward(wk_sum(wk_mul(wk_allreduce_(w->comm, wk_clone(leaf), WK_REDUCE_SUM), own_operand(w, WK_F32))));
    return is_close(wk_grad(leaf), reduced(w, WK_REDUCE_SUM), 0);
}

/* The collective has a stream of its own, which must wait for the kernels before it and hold back those behind. */
static bool kernels_and_collectives_keep_their_order(const world *w) {
    wk_tensor *t = wk_zeros(WK_INTS(1 << 16), WK_F32, WK_CUDA(w->rank));
    double expected = 0;
    for (int turn = 0; turn < 4; turn++) {
        wk_work_wait(wk_allreduce_async_(w->comm, wk_add_scalar_(t, 1), WK_REDUCE_SUM));
        expected = (expected + 1) * w->size;
    }
    return is_close(wk_neg_(t), wk_full(wk_shape(t), -expected, WK_F64, WK_CPU), 0);
}

static bool ranks_that_disagree_get_an_error_and_go_on(const world *w) {
    wk_allreduce_(w->comm, wk_ones(WK_INTS(1 + w->rank), WK_F32, WK_CUDA(w->rank)), WK_REDUCE_SUM);
    bool refused = wk_error() == WK_ERROR_MISMATCH;
    if (refused) {
        wk_error_clear();
    }
    wk_tensor *sum = wk_allreduce_(w->comm, own_operand(w, WK_F32), WK_REDUCE_SUM);
    return is_close(sum, reduced(w, WK_REDUCE_SUM), 0) && refused;
}

#define NAMED(test, ranks) \
    { #test, test, ranks }
static const struct {
    const char *name;
    bool (*passes)(const world *w);
    int fewest_ranks;
} tests[] = {NAMED(allreduce_is_right, 1), NAMED(the_other_collectives_are_right, 1),
             NAMED(gradients_are_summed_over_the_ranks, 1), NAMED(kernels_and_collectives_keep_their_order, 1),
             NAMED(ranks_that_disagree_get_an_error_and_go_on, 2)};
enum { TEST_COUNT = sizeof tests / sizeof tests[0], ALL_TESTS = (1 << TEST_COUNT) - 1 };

/* Returns a bit for each test that failed on this rank. */
static int run_tests(const wk_nccl_id *id, int rank, int size) {
    wk_comm_options options = WK_COMM_DEFAULTS;
    options.timeout = TIMEOUT_SECONDS;
    const world w = {wk_comm_from_nccl_id(id, rank, size, WK_CUDA(rank), &options), rank, size};
    int failures = 0;
    for (int i = 0; i < TEST_COUNT; i++) {
        wk_scope scope = wk_scope_begin();
        if (size >= tests[i].fewest_ranks && (!w.comm || !tests[i].passes(&w) || wk_error())) {
            printf("rank %d, %s: %s\n", rank, tests[i].name, wk_error() ? wk_error_message() : "a wrong result");
            failures |= 1 << i;
        }
        wk_error_clear();
        wk_scope_end(scope, NULL);
    }
    wk_comm_free(w.comm);
    return failures;
}

/* A description is the rank, the number of ranks, and the id, with a letter from 'a' for each four bits. */
enum { ID_START = 2, DESCRIPTION_LENGTH = ID_START + 2 * sizeof(wk_nccl_id) };

int run_as_rank(const char *description) {
    if (strlen(description) != DESCRIPTION_LENGTH || description[1] > 'a' + MAX_RANKS) {
        return ALL_TESTS;
    }
    wk_nccl_id id;
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        const char *letters = &description[ID_START + 2 * i];
        id.bytes[i] = (char)((letters[0] - 'a') * 16 + (letters[1] - 'a'));
    }
    return run_tests(&id, description[0] - 'a', description[1] - 'a');
}

/* A child that is only forked cannot use CUDA. Returns 0 on failure. */
static pid_t start_rank(const wk_nccl_id *id, int rank, int size) {
    char description[DESCRIPTION_LENGTH + 1] = {(char)('a' + rank), (char)('a' + size)};
    for (size_t i = 0; i < sizeof id->bytes; i++) {
        description[ID_START + 2 * i] = (char)('a' + (unsigned char)id->bytes[i] / 16);
        description[ID_START + 2 * i + 1] = (char)('a' + (unsigned char)id->bytes[i] % 16);
    }
    pid_t child = 0;
    char *const arguments[] = {"wick-selftest", RANK_OPTION, description, NULL};
    return posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) == 0 ? child : 0;
}

void run_collectives(bool verbose, size_t *passed, size_t *failed) {
    int size = wk_cuda_device_count() < MAX_RANKS ? wk_cuda_device_count() : MAX_RANKS;
    wk_nccl_id id;
    if (wk_nccl_get_unique_id(&id) != WK_OK) {
        bool missing = wk_error() == WK_ERROR_UNSUPPORTED;
        printf("%s: %s\n", missing ? "collectives are skipped" : "FAILED collectives", wk_error_message());
        *failed += !missing;
        wk_error_clear();
        return;
    }
    printf("collectives run through NCCL on %d of this machine's devices\n", size);
    pid_t children[MAX_RANKS] = {0};
    for (int rank = 1; rank < size; rank++) {
        children[rank] = start_rank(&id, rank, size);
    }
    int failures = run_tests(&id, 0, size);
    for (int rank = 1; rank < size; rank++) {
        int status = 0;
        bool exited = children[rank] && waitpid(children[rank], &status, 0) > 0 && WIFEXITED(status);
        failures |= exited && WEXITSTATUS(status) <= ALL_TESTS ? WEXITSTATUS(status) : ALL_TESTS;
    }
    for (int i = 0; i < TEST_COUNT; i++) {
        bool fails = failures >> i & 1;
        if (size >= tests[i].fewest_ranks) {
            ++*(fails ? failed : passed);
            if (fails || verbose) {
                printf("%scollectives: %s\n", fails ? "FAILED " : "", tests[i].name);
            }
        }
    }
}
