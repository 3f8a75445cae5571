/* Sharing work among threads.
 *
 * Where the cuts fall depends on the thread count, so no result may depend on them. A kernel that sums across items
 * makes each item a chunk of fixed size, keeps a partial result for each, and combines those in order afterwards. */
#ifndef WICK_CORE_CPU_PARALLEL_H
#define WICK_CORE_CPU_PARALLEL_H

#include "core/cpu/kernels.h"

/* How many threads are worth using on `count` items that take roughly `cycles` in all. At least 1. */
int wki_parts_for(int64_t count, double cycles);

/* Cuts [0, count) into `parts` even ranges, and runs each on a thread of its own in the caller's floating-point mode.
 * One part is a plain call. A body raises no error and takes no memory: both belong to the calling thread. */
typedef void wki_range_body(void *context, int64_t begin, int64_t end, int part);
void wki_parallel(int64_t count, int parts, wki_range_body *body, void *context);

/* A list of jobs, each a struct of `job_size` bytes that starts with `arrays` arrays, of which some may be absent.
 * A job goes through the elements of its first. */
typedef struct {
    const void *jobs;
    size_t job_size, count;
    int arrays;
    double cycles; /* an element, roughly */
    int64_t grain; /* a job is cut only at multiples of this */
} wki_job_list;

/* Shares the elements of all the jobs evenly, as one pass. The body gets ranges that are not empty. */
typedef void wki_job_body(void *context, size_t job, int64_t begin, int64_t end);
void wki_parallel_jobs(const wki_job_list *list, wki_job_body *body, void *context);

#endif
