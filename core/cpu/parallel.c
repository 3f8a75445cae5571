/* The one place where the library enters OpenMP. */
#include "core/cpu/parallel.h"

#include <fenv.h>
#include <pthread.h>

enum {
    /* About 5 microseconds: several times what it takes to start and join a spinning thread, and to hand it its data.
     */
    MIN_CYCLES_PER_PART = 16384,
    /* Starting on a job takes about as long as this many of its elements. */
    JOB_OVERHEAD = 128
};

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

static int thread_count(void) {
    return threads_are_lost ? 1 : wk_get_num_threads();
}

static int64_t cut(int64_t count, int parts, int part) {
    return count / parts * part + wki_min(part, count % parts);
}

static void run_on_threads(int64_t count, int parts, wki_range_body *body, void *context) {
    pthread_once(&watching_forks, watch_forks);
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    pthread_t caller = pthread_self();
    /* The team is always whole, even for fewer parts: libgomp ends and restarts threads when its size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(thread_count())
    for (int part = 0; part < parts; part++) {
        bool is_worker = !pthread_equal(pthread_self(), caller);
        fenv_t own_mode;
        if (is_worker) {
            fegetenv(&own_mode);
            fesetenv(&callers_mode);
        }
        body(context, cut(count, parts, part), cut(count, parts, part + 1), part);
        if (is_worker) {
            fesetenv(&own_mode);
        }
    }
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
} job_pass;

static int64_t job_length(const wki_job_list *list, size_t job) {
    return wki_array_numel((const wki_array *)((const char *)list->jobs + job * list->job_size));
}

/* Where in a job a cut of the whole pass falls. */
static int64_t cut_in_job(int64_t offset, int64_t length, int64_t grain) {
    if (offset <= 0 || offset >= length) {
        return offset <= 0 ? 0 : length;
    }
    return wki_min(wki_round_up(offset, grain), length);
}

/* The jobs lie end to end, each followed by its overhead. */
static void run_jobs(void *context, int64_t begin, int64_t end, int part) {
    (void)part;
    const job_pass *pass = context;
    int64_t start = 0;
    for (size_t job = 0; job < pass->list->count && start < end; job++) {
        int64_t length = job_length(pass->list, job);
        int64_t from = cut_in_job(begin - start, length, pass->list->grain);
        int64_t to = cut_in_job(end - start, length, pass->list->grain);
        if (from < to) {
            pass->body(pass->context, job, from, to);
        }
        start += length + JOB_OVERHEAD;
    }
}

void wki_parallel_jobs(const wki_job_list *list, wki_job_body *body, void *context) {
    int64_t total = 0;
    for (size_t job = 0; job < list->count; job++) {
        total += job_length(list, job) + JOB_OVERHEAD;
    }
    job_pass pass = {list, body, context};
    wki_parallel(total, wki_parts_for(total, (double)total * list->cycles), run_jobs, &pass);
}
