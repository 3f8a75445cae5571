/* The one place where the library enters OpenMP. */
#include "core/cpu/parallel.h"

#include <fenv.h>
#include <math.h>
#include <pthread.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "core/runtime/allocator.h"
#include "core/runtime/clock.h"
#include "core/runtime/settings.h"

enum {
    /* About 5 microseconds: several times what it takes to start and join a spinning thread, and to hand it its data.
     */
    MIN_CYCLES_PER_PART = 16384,
    /* Starting on a job takes about as long as this many of its elements. */
    JOB_OVERHEAD = 128,
    /* Of the next job's arrays: enough cache lines to start the processor's own prefetching. */
    PREFETCHED_BYTES = 256
};

static int64_t cut(int64_t count, int parts, int part) {
    return count / parts * part + wki_min(part, count % parts);
}

#if WICK_WITH_OPENMP

/* A child process inherits libgomp's record of its parent's threads but not the threads, and would wait for them for
 * ever. Once there may be such threads, a child does all its work itself. */
static bool threads_are_lost;
static pthread_once_t watching_forks = PTHREAD_ONCE_INIT;

static void lose_threads(void) {
    threads_are_lost = true;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, lose_threads);
}

/* On x86-64 only the vector unit's mode bears on a kernel. fegetenv and fesetenv also move the x87 unit's state, which
 * adds a fifth to the meeting of two threads. */
#ifdef __x86_64__
typedef unsigned float_mode;
#define GET_FLOAT_MODE(mode) (*(mode) = _mm_getcsr())
#define SET_FLOAT_MODE(mode) _mm_setcsr(*(mode))
#else
typedef fenv_t float_mode;
#define GET_FLOAT_MODE fegetenv
#define SET_FLOAT_MODE fesetenv
#endif

/* Where other programs hold the cores, a team spins for a whole time slice at each meeting, and a training step takes
 * ten times as long as on one thread. So each calling thread keeps an account of the time that its team has lost. Past
 * a limit it works alone, for so long that trying again costs a tenth at most. No result depends on this. */
static const double loss_limit_seconds = 0.03;
static const double rest_per_loss = 10;
static _Thread_local struct { double lost, alone_until; } account;

static void note_loss(double seconds) {
    /* Gains pay off losses but are not saved up, and one hitch alone never reaches the limit. */
    account.lost = fmax(0, account.lost + fmin(seconds, loss_limit_seconds / 2));
    if (account.lost > loss_limit_seconds) {
        account.alone_until =
            wki_environment_flag("WICK_FIXED_THREADS") ? 0 : wki_seconds() + rest_per_loss * account.lost;
        account.lost = 0;
    }
}

static void run_on_threads(int64_t count, int parts, wki_range_body *body, void *context) {
    pthread_once(&watching_forks, watch_forks);
    float_mode callers_mode;
    GET_FLOAT_MODE(&callers_mode);
    pthread_t caller = pthread_self();
    double start = wki_seconds();
    double own_part_seconds = 0;
    /* The team is always whole, even for fewer parts: libgomp ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(wk_get_num_threads())
    for (int part = 0; part < parts; part++) {
        if (pthread_equal(pthread_self(), caller)) {
            double part_start = wki_seconds();
            body(context, cut(count, parts, part), cut(count, parts, part + 1), part);
            own_part_seconds = wki_seconds() - part_start;
        } else {
            float_mode own_mode;
            GET_FLOAT_MODE(&own_mode);
            SET_FLOAT_MODE(&callers_mode);
            body(context, cut(count, parts, part), cut(count, parts, part + 1), part);
            SET_FLOAT_MODE(&own_mode);
        }
    }
    note_loss(wki_seconds() - start - parts * own_part_seconds);
}

static int thread_count(void) {
    if (account.alone_until > 0 && wki_seconds() >= account.alone_until) {
        account.alone_until = 0;
    }
    return threads_are_lost || account.alone_until > 0 ? 1 : wk_get_num_threads();
}

#else

static int thread_count(void) {
    return 1;
}

#endif

int wki_parts_for(int64_t count, double cycles) {
    double worthwhile = cycles / MIN_CYCLES_PER_PART;
    if (worthwhile < 2 || count < 2) {
        return 1;
    }
    int64_t parts = wki_min(count, thread_count());
    return worthwhile < (double)parts ? (int)worthwhile : (int)parts;
}

void wki_parallel(int64_t count, int parts, wki_range_body *body, void *context) {
#if WICK_WITH_OPENMP
    if (parts > 1) {
        run_on_threads(count, parts, body, context);
        return;
    }
#endif
    (void)parts;
    if (count > 0) {
        body(context, 0, count, 0);
    }
}

typedef struct {
    const wki_job_list *list;
    wki_job_body *body;
    void *context;
    int parts;
    int64_t short_total; /* the lengths and overheads of the jobs that are not long */
    size_t long_end;     /* just past the last long job */
} job_pass;

static const wki_array *arrays_of(const wki_job_list *list, size_t job) {
    return (const wki_array *)((const char *)list->jobs + job * list->job_size);
}

static int64_t job_length(const wki_job_list *list, size_t job) {
    return wki_array_numel(arrays_of(list, job));
}

/* A short array is over before the processor has noticed that it is being read in order. */
static void prefetch_job(const wki_job_list *list, size_t job) {
    for (int i = 0; i < list->arrays && job < list->count; i++) {
        const wki_array *array = &arrays_of(list, job)[i];
        __builtin_prefetch(array->sizes);
        __builtin_prefetch(array->strides);
        for (int offset = 0; offset < PREFETCHED_BYTES && array->data; offset += WKI_ALIGNMENT) {
            __builtin_prefetch((const char *)array->data + offset);
        }
    }
}

/* Where in a job a cut of the whole pass falls. */
static int64_t cut_in_job(int64_t offset, int64_t length, int64_t grain) {
    if (offset <= 0 || offset >= length) {
        return offset <= 0 ? 0 : length;
    }
    return wki_min(wki_round_up(offset, grain), length);
}

/* Each thread takes its share of every long job. That is how kernels cut a single tensor, so a thread meets the part of
 * a weight or a gradient that is in its own cache. */
static bool is_long(int64_t length, int parts) {
    return length >= (int64_t)parts * WKI_CHUNK;
}

/* The other jobs lie end to end, each followed by its overhead, and are shared as one. */
static void run_jobs(void *context, int64_t first_part, int64_t end_part, int part) {
    (void)part;
    const job_pass *pass = context;
    int64_t begin = cut(pass->short_total, pass->parts, (int)first_part);
    int64_t end = cut(pass->short_total, pass->parts, (int)end_part);
    for (size_t job = 0; job < pass->list->count && (end > 0 || job < pass->long_end); job++) {
        int64_t length = job_length(pass->list, job);
        int64_t from = begin;
        int64_t to = end;
        if (is_long(length, pass->parts)) {
            from = cut(length, pass->parts, (int)first_part);
            to = cut(length, pass->parts, (int)end_part);
        } else {
            begin -= length + JOB_OVERHEAD;
            end -= length + JOB_OVERHEAD;
        }
        from = cut_in_job(from, length, pass->list->grain);
        to = cut_in_job(to, length, pass->list->grain);
        if (from < to) {
            prefetch_job(pass->list, job + 1);
            pass->body(pass->context, job, from, to);
        }
    }
}

void wki_parallel_jobs(const wki_job_list *list, wki_job_body *body, void *context) {
    int64_t total = 0;
    int64_t longest = 0;
    for (size_t job = 0; job < list->count; job++) {
        int64_t length = job_length(list, job);
        total += length + JOB_OVERHEAD;
        longest = wki_max(longest, length);
    }
    job_pass pass = {list, body, context, wki_parts_for(total, (double)total * list->cycles), total, 0};
    for (size_t job = 0; job < list->count && is_long(longest, pass.parts); job++) {
        int64_t length = job_length(list, job);
        if (is_long(length, pass.parts)) {
            pass.short_total -= length + JOB_OVERHEAD;
            pass.long_end = job + 1;
        }
    }
    wki_parallel(pass.parts, pass.parts, run_jobs, &pass);
}
