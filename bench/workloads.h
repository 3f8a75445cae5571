/* The benchmark's workloads, in public calls. peers/ has the same ones in PyTorch. */
#ifndef WICK_BENCH_WORKLOADS_H
#define WICK_BENCH_WORKLOADS_H

#include "models/models.h"

/* A workload trains a model on random inputs, or has none and only clips and updates a list of tensors. */
typedef struct {
    const char *name;
    classifier_fn classifier;
    const gpt_config *gpt;
    wk_ints batch; /* the inputs' shape */
    int64_t classes;
    size_t tensor_count;
    wk_ints (*tensor_shape)(size_t index);
} workload;

/* It ends with an entry that has no name. */
extern const workload workloads[];

/* A size of 0 is the workload's own. Each rank takes a whole batch. */
typedef struct {
    wk_comm *comm;
    wk_device device;
    wk_dtype precision;
    int64_t batch_size, tokens;
    double seconds;
} workload_settings;

typedef struct {
    double ms_per_step;
    int64_t parameters, samples;
    /* What bounds a step: the floating-point operations of a model's products and convolutions, or the bytes that an
     * update must read and write. The other is 0. */
    int64_t flops, bytes;
} workload_result;

/* Times steps for about so many seconds. A failure leaves its error pending. */
workload_result workload_run(const workload *chosen, workload_settings settings);

#endif
