/* Contracts of NCCL. The ranks are threads, one for each GPU of the machine, and use NCCL as the plug-in does: loaded
 * by name, with communicators that do not block. */
#include "tools/selftest/contracts/bench.h"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_RANKS = 8, COUNT = 1000, PATIENCE_SECONDS = 60 /* only against hangs */ };

#define CALLS(X) \
    X(GetUniqueId) \
    X(CommInitRankConfig) \
    X(CommGetAsyncError) \
    X(CommFinalize) X(CommDestroy) X(CommAbort) X(AllReduce) X(Broadcast) X(AllGather) X(ReduceScatter)
#define FIELD(name) __typeof__(nccl##name) *name; // NOLINT(bugprone-macro-parentheses): it is a declaration
static struct { CALLS(FIELD) } nccl;

static bool find(void *library, const char *name, void *field) {
    void *symbol = dlsym(library, name);
    memcpy(field, &symbol, sizeof symbol);
    return symbol != NULL;
}

static bool load_nccl(void) {
    const char *named = getenv("WICK_NCCL_LIBRARY");
    bool is_named = named && named[0], present = !is_named && dlsym(RTLD_DEFAULT, "ncclGetUniqueId");
    void *library = present ? RTLD_DEFAULT : dlopen(is_named ? named : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    bool found = present || library;
#define FIND(name) found = found && find(library, "nccl" #name, &nccl.name);
    CALLS(FIND)
    return found;
}

typedef struct rank {
    bench own; /* its device, stream and buffers, and what it found */
    int index, count;
    ncclUniqueId id;
    ncclComm_t comm;
    pthread_barrier_t *barrier;
    void (*check)(bench *b, struct rank *r);
} rank;

/* Polls until the call that gave `result` is done. */
static ncclResult_t settle(const rank *r, ncclResult_t result) {
    for (time_t start = time(NULL); result == ncclInProgress && time(NULL) - start < PATIENCE_SECONDS; usleep(50)) {
        ncclResult_t asked = nccl.CommGetAsyncError(r->comm, &result);
        result = asked == ncclSuccess ? result : asked;
    }
    return result;
}

static cudaError_t drain(const bench *b) {
    cudaError_t result = cudaErrorNotReady;
    for (time_t start = time(NULL); result == cudaErrorNotReady && time(NULL) - start < PATIENCE_SECONDS; usleep(50)) {
        result = cudaStreamQuery(b->stream);
    }
    return result;
}

/* Uploads the pinned buffer, makes the call, and downloads the result. */
#define EXCHANGE(call) \
    (bench_upload(b, BENCH_BYTES), \
     SUCCEEDS(settle(r, call)) && SUCCEEDS(drain(b)) && (bench_download(b, BENCH_BYTES), true))

/* A free may wait for all of a device's work, so memory comes before any rank joins, and goes after all have left. */
static void *run_rank(void *user) {
    rank *r = user;
    bench *b = &r->own;
    bool ready = SUCCEEDS(cudaSetDevice(b->device)) && SUCCEEDS(cudaMalloc(&b->memory, BENCH_BYTES)) &&
                 SUCCEEDS(cudaHostAlloc(&b->pinned, BENCH_BYTES, cudaHostAllocDefault)) &&
                 SUCCEEDS(cudaStreamCreateWithFlags(&b->stream, cudaStreamNonBlocking));
    pthread_barrier_wait(r->barrier);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (ready && SUCCEEDS(settle(r, nccl.CommInitRankConfig(&r->comm, r->count, r->id, r->index, &config)))) {
        r->check(b, r);
    }
    if (r->comm && !b->broken && SUCCEEDS(settle(r, nccl.CommFinalize(r->comm)))) {
        SUCCEEDS(nccl.CommDestroy(r->comm));
    } else if (r->comm) {
        nccl.CommAbort(r->comm);
    }
    pthread_barrier_wait(r->barrier);
    cudaFree(b->memory);
    cudaFreeHost(b->pinned);
    if (b->stream) {
        cudaStreamDestroy(b->stream);
    }
    return NULL;
}

static void on_each_gpu(bench *b, void (*check)(bench *b, rank *r)) {
    int count = b->device_count < MAX_RANKS ? b->device_count : MAX_RANKS;
    ncclUniqueId id;
    b->skipped = !load_nccl();
    if (b->skipped || !SUCCEEDS(nccl.GetUniqueId(&id))) {
        return;
    }
    static rank ranks[MAX_RANKS];
    static pthread_barrier_t barrier;
    pthread_t threads[MAX_RANKS];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        ranks[i] = (rank){{.device = i}, i, count, id, NULL, &barrier, check};
        if (!SUCCEEDS(pthread_create(&threads[i], NULL, run_rank, &ranks[i]))) {
            return;
        }
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        bench_expect(b, !ranks[i].own.broken, ranks[i].own.broken, ranks[i].own.broken_line);
    }
    pthread_barrier_destroy(&barrier);
}

static const struct {
    ncclDataType_t type;
    size_t size;
    double tolerance; /* of a mean */
} types[] = {
    {ncclFloat32, 4, 1e-6}, {ncclFloat64, 8, 1e-14}, {ncclBfloat16, 2, 0x1p-5}, {ncclInt64, 8, 0}, {ncclUint8, 1, 0}};

/* Small whole numbers, which each type holds. */
static void put(void *data, size_t t, int index, int value) {
    const float narrow = (float)value;
    const double wide = value;
    const int64_t whole = value;
    ncclDataType_t type = types[t].type;
    const char *bytes = type == ncclFloat64    ? (const char *)&wide
                        : type == ncclFloat32  ? (const char *)&narrow
                        : type == ncclBfloat16 ? (const char *)&narrow + 2
                                               : (const char *)&whole;
    memcpy((char *)data + (size_t)index * types[t].size, bytes, types[t].size);
}

static double get(const void *data, size_t t, int index) {
    float narrow = 0;
    double wide = 0;
    int64_t whole = 0;
    ncclDataType_t type = types[t].type;
    char *bytes = type == ncclFloat64    ? (char *)&wide
                  : type == ncclFloat32  ? (char *)&narrow
                  : type == ncclBfloat16 ? (char *)&narrow + 2
                                         : (char *)&whole;
    memcpy(bytes, (const char *)data + (size_t)index * types[t].size, types[t].size);
    return narrow + wide + (double)whole;
}

/* One rank in three has a 2, so a product is at most 8. */
static int value_of(int rank_index, int i) {
    return (rank_index + i) % 3 == 0 ? 2 : 1;
}

static double reduced(ncclRedOp_t op, int ranks, int i) {
    double result = value_of(0, i);
    for (int r = 1; r < ranks; r++) {
        double x = value_of(r, i);
        bool replaces = op == ncclMin ? x < result : x > result;
        result = op == ncclProd ? result * x : op == ncclSum || op == ncclAvg ? result + x : replaces ? x : result;
    }
    return op == ncclAvg ? result / ranks : result;
}

/* The buffer starts one element into the allocation, as a view's may. */
static void reduce_in_place(bench *b, rank *r) {
    for (size_t t = 0; t < sizeof types / sizeof types[0]; t++) {
        char *data = (char *)b->memory + types[t].size;
        for (ncclRedOp_t op = ncclSum; op <= (types[t].tolerance > 0 ? ncclAvg : ncclMin) && !b->broken; op++) {
            for (int i = 0; i < COUNT; i++) {
                put(b->pinned, t, 1 + i, value_of(r->index, i));
            }
            EXCHANGE(nccl.AllReduce(data, data, COUNT, types[t].type, op, r->comm, b->stream));
            for (int i = 0; i < COUNT; i++) {
                double error = get(b->pinned, t, 1 + i) - reduced(op, r->count, i);
                EXPECT((error < 0 ? -error : error) <= (op == ncclAvg ? 2 * types[t].tolerance : 0));
            }
        }
    }
}

static void move_in_place(bench *b, rank *r) {
    float *host = b->pinned, *all = b->memory, *own = all + (size_t)r->index * COUNT;
    int total = r->count * COUNT, root = r->count - 1;
    for (int i = 0; i < total; i++) {
        host[i] = (float)(i + r->index);
    }
    if (!EXCHANGE(nccl.ReduceScatter(all, own, COUNT, ncclFloat32, ncclSum, r->comm, b->stream)) ||
        !EXCHANGE(nccl.AllGather(own, all, COUNT, ncclFloat32, r->comm, b->stream))) {
        return;
    }
    for (int i = 0, sum_of_ranks = r->count * root / 2; i < total; i++) {
        EXPECT(host[i] == (float)(r->count * i + sum_of_ranks));
        host[i] = (float)r->index;
    }
    EXCHANGE(nccl.Broadcast(all, all, COUNT, ncclFloat32, root, r->comm, b->stream));
    EXPECT(host[0] == (float)root && host[COUNT - 1] == (float)root);
}

/* The sums round, and each rank then looks at all the others' results. */
static void compare_bits(bench *b, rank *r) {
    float *host = b->pinned, *all = b->memory, *own = all + (size_t)r->index * COUNT;
    for (int i = 0; i < r->count * COUNT; i++) {
        host[i] = 1.0F / (float)(1 + i);
    }
    if (EXCHANGE(nccl.AllReduce(own, own, COUNT, ncclFloat32, ncclSum, r->comm, b->stream)) &&
        EXCHANGE(nccl.AllGather(own, all, COUNT, ncclFloat32, r->comm, b->stream))) {
        for (int i = 0; i < r->count * COUNT; i++) {
            EXPECT(host[i] == host[i % COUNT]);
        }
    }
}

static atomic_int ranks_that_gave_up;

/* The last rank never comes to the second collective. The first has made the connections. */
static void abort_a_hang(bench *b, rank *r) {
    EXCHANGE(nccl.AllReduce(b->memory, b->memory, COUNT, ncclUint8, ncclMax, r->comm, b->stream));
    if (r->index < r->count - 1) {
        SUCCEEDS(settle(r, nccl.AllReduce(b->memory, b->memory, COUNT, ncclUint8, ncclMax, r->comm, b->stream)));
        for (int i = 0; i < 3; i++) {
            usleep(5000);
            EXPECT(cudaStreamQuery(b->stream) == cudaErrorNotReady || ranks_that_gave_up > 0);
        }
        ranks_that_gave_up++;
    }
    for (time_t start = time(NULL); ranks_that_gave_up < r->count - 1 && time(NULL) - start < PATIENCE_SECONDS;) {
        usleep(1000);
    }
    SUCCEEDS(nccl.CommAbort(r->comm));
    r->comm = NULL;
    SUCCEEDS(drain(b));
}

CONTRACT(nccl_reduces_each_type_in_place_at_any_alignment, 1) {
    on_each_gpu(b, reduce_in_place);
}

CONTRACT(nccl_scatters_gathers_and_broadcasts_in_place, 1) {
    on_each_gpu(b, move_in_place);
}

CONTRACT(nccl_gives_every_rank_the_same_bits, 2) {
    on_each_gpu(b, compare_bits);
}

CONTRACT(nccl_waits_for_a_missing_rank_until_it_is_aborted, 2) {
    ranks_that_gave_up = 0;
    on_each_gpu(b, abort_a_hang);
}

#endif
