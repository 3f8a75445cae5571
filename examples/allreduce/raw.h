/* The bare MPI or NCCL call, to time beside Wick's. */
#ifndef WICK_EXAMPLES_ALLREDUCE_RAW_H
#define WICK_EXAMPLES_ALLREDUCE_RAW_H

#include <wick/wick.h>

/* An in-place sum of a contiguous tensor, which raises an error if it fails. */
typedef struct {
    const char *name;
    void (*allreduce)(wk_tensor *t); /* NULL where the library cannot do it */
    void (*close)(void);
} raw_call;

/* All ranks call these. MPI has no bfloat16, and counts in an int. */
raw_call raw_mpi(wk_comm *comm, wk_dtype dtype, int64_t largest_count);
raw_call raw_nccl(wk_comm *comm, wk_device device);

#endif
