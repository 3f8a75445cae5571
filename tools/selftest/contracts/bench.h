/* What a contract is written with. */
#ifndef WICK_TOOLS_SELFTEST_CONTRACTS_BENCH_H
#define WICK_TOOLS_SELFTEST_CONTRACTS_BENCH_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { BENCH_BYTES = 1 << 18 };

/* Fresh for each contract, on the current device. The streams are non-blocking, and both buffers are zeroed. */
typedef struct {
    int device, device_count;
    cudaStream_t stream, other_stream;
    cudaEvent_t event;
    void *memory, *pinned; /* of BENCH_BYTES each */
    const char *broken;    /* the first expectation that failed */
    int broken_line;
    bool skipped; /* a contract sets it if a library is missing */
} bench;

typedef struct contract {
    const char *name;
    int devices; /* that it needs; 0 is a machine with no driver, and gives an empty bench */
    void (*check)(bench *b);
    struct contract *next;
} contract;

void contract_register(contract *c);

/* CONTRACT(a_sentence_about_behaviour, devices) { EXPECT(...); } */
#define CONTRACT(name, devices) \
    static void name(bench *b); \
    __attribute__((constructor)) static void name##_register(void) { \
        static contract self = {#name, devices, name, NULL}; \
        contract_register(&self); \
    } \
    static void name(bench *b)

/* A contract goes on after a failure. These return whether the expectation held. */
bool bench_expect(bench *b, bool holds, const char *text, int line);
#define EXPECT(condition) bench_expect(b, condition, #condition, __LINE__)
#define SUCCEEDS(call) bench_expect(b, (call) == 0, #call " succeeds", __LINE__)

/* Copy the start of one buffer to the other on b->stream. A download waits. */
void bench_upload(bench *b, size_t bytes);
void bench_download(bench *b, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
