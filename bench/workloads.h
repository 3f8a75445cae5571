/* The benchmark's workloads, in public calls. peers/ has the same ones in PyTorch. */
#ifndef WICK_BENCH_WORKLOADS_H
#define WICK_BENCH_WORKLOADS_H

#include <wick/wick.h>

/* A workload trains a model on random inputs, or has none and only clips and updates a list of tensors. */
typedef struct {
    const char *name;
    wk_module *(*make_model)(int64_t inputs, int64_t classes);
    int64_t batch_size, inputs;
    size_t tensor_count;
    wk_ints (*tensor_shape)(size_t index);
} workload;

/* It ends with an entry that has no name. */
extern const workload workloads[];

typedef struct {
    double ms_per_step;
    int64_t parameters;
    /* What bounds a step: the floating-point operations of a model's matrix products, or the bytes that an update must
     * read and write. The other is 0. */
    int64_t flops, bytes;
} workload_result;

/* Times steps for about that long. A failure leaves its error pending. */
workload_result workload_run(const workload *chosen, wk_device device, double seconds);

#endif
