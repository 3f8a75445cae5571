/* wick-allreduce: checks an in-place sum over the ranks at each size, and times it beside the bare library call. */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "allreduce/raw.h"
#include "common/arguments.h"

static const char usage[] = "Usage: mpirun -n RANKS wick-allreduce [FLAGS]\n"
                            "Checks an in-place sum over the ranks at each size, and prints a table of its time\n"
                            "beside that of the bare MPI or NCCL call.\n"
                            "\n"
                            "  --device cpu|cuda       MPI, or NCCL on one GPU a rank (cpu)\n"
                            "  --dtype NAME            float32, float64 or bfloat16 (float32)\n"
                            "  --min-bytes N           the first size (16); each next is four times the last\n"
                            "  --max-bytes N           the limit on the sizes (67108864)\n"
                            "  --rounds N              timed rounds, of which the median is printed (15)\n"
                            "  --no-checks             leave out the check that the ranks agree\n";

enum {
    MAX_ROUNDS = 1000,
    ROUND_BYTES = 16 << 20, /* a round repeats a small call until it has moved this much, */
    MAX_REPEATS = 200       /* or this often, so that the clock and the barrier do not count */
};

typedef struct {
    wk_device_type device_type;
    wk_dtype dtype;
    int64_t min_bytes, max_bytes;
    int rounds;
    wk_comm_options comm;
} settings;

static wk_dtype dtype_value(const cursor *c) {
    for (wk_dtype dtype = WK_F32; dtype <= WK_BF16; dtype++) {
        if (value_is(c, wk_dtype_name(dtype))) {
            return dtype;
        }
    }
    usage_error("--dtype takes float32, float64 or bfloat16, not '%s'", c->value);
}

static settings read_settings(char **argv) {
    const uint64_t largest = (uint64_t)1 << 48;
    settings s = {WK_DEVICE_CPU, WK_F32, 16, 64 << 20, 15, WK_COMM_DEFAULTS};
    for (cursor c = {argv + 1, NULL, NULL}; *c.next; c.next++) {
        if (asks_for_help(&c)) {
            fputs(usage, stdout);
            exit(finish_program());
        } else if (take(&c, "--device")) {
            s.device_type = device_value(&c).type;
        } else if (take(&c, "--dtype")) {
            s.dtype = dtype_value(&c);
        } else if (take(&c, "--min-bytes")) {
            s.min_bytes = (int64_t)whole_number(&c, sizeof(double), largest);
        } else if (take(&c, "--max-bytes")) {
            s.max_bytes = (int64_t)whole_number(&c, sizeof(double), largest);
        } else if (take(&c, "--rounds")) {
            s.rounds = (int)whole_number(&c, 1, MAX_ROUNDS);
        } else if (take_switch(&c, "--no-checks")) {
            s.comm.check_agreement = false;
        } else {
            refuse_argument(&c);
        }
    }
    if (s.min_bytes > s.max_bytes) {
        usage_error("--min-bytes is more than --max-bytes");
    }
    return s;
}

/* Each of the first ranks adds its own multiple of a pattern of small whole numbers, so even bfloat16 is exact. */
static void check_sum(wk_comm *comm, wk_tensor *t) {
    enum { ADDING_RANKS = 8 };
    int rank = wk_comm_rank(comm), adding = wk_comm_size(comm) < ADDING_RANKS ? wk_comm_size(comm) : ADDING_RANKS;
    wk_scope scope = wk_scope_begin();
    wk_manual_seed((uint64_t)wk_numel(t));
    wk_tensor *pattern = wk_to_dtype(wk_randint(0, 8, wk_shape(t), WK_I64, wk_device_of(t), NULL), wk_dtype_of(t));
    wk_copy_(t, wk_mul_scalar(pattern, rank < adding ? rank + 1 : 0));
    wk_allreduce_(comm, t, WK_REDUCE_SUM);
    double wrong = wk_item(wk_sum(wk_ne(t, wk_mul_scalar(pattern, 0.5 * adding * (adding + 1)))));
    if (wrong != 0) {
        wk_error_set(WK_ERROR_USER, "%g of %" PRId64 " sums are wrong on rank %d", wrong, wk_numel(t), rank);
    }
    wk_scope_end(scope, NULL);
}

static double now(wk_device device) {
    struct timespec time;
    wk_device_synchronize(device);
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The slowest rank's seconds for a call of `raw`, or for NULL of Wick's. */
static double time_round(wk_comm *comm, wk_tensor *t, const raw_call *raw, int64_t repeats) {
    wk_barrier(comm);
    double start = now(wk_device_of(t));
    for (int64_t i = 0; i < repeats && !wk_error(); i++) {
        if (raw) {
            raw->allreduce(t);
        } else {
            wk_allreduce_(comm, t, WK_REDUCE_SUM);
        }
    }
    double seconds = (now(wk_device_of(t)) - start) / (double)repeats;
    return wk_item(wk_allreduce_(comm, wk_full(WK_NO_DIMS, seconds, WK_F64, WK_CPU), WK_REDUCE_MAX));
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Bus bandwidth is what each rank's link carries: 2 (ranks - 1) / ranks of the tensor. */
static double print_median(double *seconds, int rounds, int64_t bytes, int ranks) {
    qsort(seconds, (size_t)rounds, sizeof *seconds, compare);
    double median = (seconds[rounds / 2] + seconds[(rounds - 1) / 2]) / 2;
    printf(" %12.2f %9.3f", 1e6 * median, 2e-9 * (double)bytes * (ranks - 1) / ranks / median);
    return median;
}

/* The two calls take turns, so that a change in the machine's load falls on both. Round 0 warms up. */
static void measure(wk_comm *comm, const settings *s, wk_tensor *t, const raw_call *raw) {
    int64_t bytes = wk_numel(t) * (int64_t)wk_dtype_size(s->dtype), repeats = 1 + ROUND_BYTES / bytes;
    repeats = repeats < MAX_REPEATS ? repeats : MAX_REPEATS;
    double ours[1 + MAX_ROUNDS], theirs[1 + MAX_ROUNDS];
    check_sum(comm, t);
    wk_zero_(t);
    for (int round = 0; round <= s->rounds; round++) {
        ours[round] = time_round(comm, t, NULL, repeats);
        theirs[round] = raw->allreduce ? time_round(comm, t, raw, repeats) : 0;
    }
    if (wk_comm_rank(comm) != 0 || wk_error()) {
        return;
    }
    printf("%12" PRId64, bytes);
    double median = print_median(ours + 1, s->rounds, bytes, wk_comm_size(comm));
    if (raw->allreduce) {
        double raw_median = print_median(theirs + 1, s->rounds, bytes, wk_comm_size(comm));
        printf(" %9.2f  right\n", median / raw_median);
    } else {
        printf(" %12s %9s %9s  right\n", "-", "-", "-");
    }
    fflush(stdout);
}

int main(int argc, char **argv) {
    (void)argc;
    settings s = read_settings(argv);
    int64_t element = (int64_t)wk_dtype_size(s.dtype);
    wk_device device = WK_CPU;
    wk_comm *comm = wk_comm_new(&s.comm);
    wk_comm_device(comm, s.device_type, &device);
    raw_call raw =
        s.device_type == WK_DEVICE_CPU ? raw_mpi(comm, s.dtype, s.max_bytes / element) : raw_nccl(comm, device);
    if (wk_comm_rank(comm) == 0 && !wk_error()) {
        printf("sums of %s on %s, ranks: %d; raw is %s\n", wk_dtype_name(s.dtype),
               s.device_type == WK_DEVICE_CPU ? "cpu" : wk_cuda_get_device_name(device.index), wk_comm_size(comm),
               raw.name);
        printf("%12s %12s %9s %12s %9s %9s  %s\n", "bytes", "wick us", "bus GB/s", "raw us", "bus GB/s", "wick/raw",
               "sums");
    }
    for (int64_t bytes = s.min_bytes; bytes <= s.max_bytes && !wk_error(); bytes *= 4) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *t = wk_empty(WK_INTS(bytes / element), s.dtype, device);
        if (t) {
            measure(comm, &s, t, &raw);
        }
        wk_scope_end(scope, NULL);
    }
    if (raw.close && !wk_error()) {
        raw.close();
    }
    wk_comm_free(comm);
    return finish_program();
}
