/* The profiler. Whenever a thread's running call changes, the time since the last change goes to the call that ran. */
#include "core/runtime/profile.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <wick/memory.h>
#include <wick/profile.h>

#include "core/backend/plugin.h"
#include "core/runtime/c_locale.h"
#include "core/runtime/clock.h"

/* The library has some hundreds of calls and backward passes. Should custom functions fill the rest, the last row takes
 * all further names. */
enum { MAX_ROWS = 1024, NAME_SIZE = 96 };

typedef struct {
    const char *name, *suffix;
    uint64_t calls, bytes, most_in_use;
    double seconds;
} row;

/* A thread's time in one call, since it last changed calls. */
typedef struct {
    row gathered;
    double start;
    uint64_t generation;
} stretch;

_Atomic wki_switch wki_profiling;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static row rows[MAX_ROWS];
static size_t row_count;
static uint64_t generation; /* raised by each start and reset, so that a stretch from before is dropped */
static _Thread_local stretch current;
static _Thread_local wk_device gpu; /* where the thread last made a tensor, other than on the CPU */

static void print_at_exit(void) {
    wk_profile_print(stderr);
}

static void read_environment(void) {
    bool on = wki_environment_flag("WICK_PROFILE") && atexit(print_at_exit) == 0;
    wki_profiling = on ? WKI_SWITCH_ON : WKI_SWITCH_OFF;
}

static bool is_profiling(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return wki_profiling == WKI_SWITCH_ON;
}

static row *row_named(const char *name, const char *suffix) {
    for (size_t i = 0; i < row_count; i++) {
        if (strcmp(rows[i].name, name) == 0 && strcmp(rows[i].suffix, suffix) == 0) {
            return &rows[i];
        }
    }
    if (row_count < MAX_ROWS) {
        bool is_last = row_count == MAX_ROWS - 1;
        rows[row_count++] = (row){.name = is_last ? "all others" : name, .suffix = is_last ? "" : suffix};
    }
    return &rows[row_count - 1];
}

static void add_to(row *total, const row *part) {
    total->calls += part->calls;
    total->bytes += part->bytes;
    total->seconds += part->seconds;
    total->most_in_use = part->most_in_use > total->most_in_use ? part->most_in_use : total->most_in_use;
}

void wki_profile_switch(const wki_site *site, wki_switch_cause cause) {
    if (!is_profiling()) {
        return;
    }
    if (gpu.type == WK_DEVICE_CUDA && current.gathered.name) {
        wki_plugin_in_use()->wait(gpu.index);
    }
    current.gathered.seconds = wki_seconds() - current.start;
    pthread_mutex_lock(&lock);
    if (current.gathered.name && current.generation == generation) {
        add_to(row_named(current.gathered.name, current.gathered.suffix), &current.gathered);
    }
    current.generation = generation;
    pthread_mutex_unlock(&lock);
    current.gathered = (row){.name = site->name, .suffix = site->suffix, .calls = cause == WKI_CALL_STARTS};
    current.start = wki_seconds();
}

void wki_profile_note_storage(wk_device device, size_t bytes) {
    if (wki_may_be_profiling() && current.gathered.name) {
        gpu = device.type == WK_DEVICE_CUDA ? device : gpu;
        add_to(&current.gathered, &(row){.bytes = bytes, .most_in_use = wk_memory_stat(device, WK_MEMORY_LIVE_BYTES)});
    }
}

bool wk_set_profiling(bool on) {
    bool before = is_profiling();
    pthread_mutex_lock(&lock);
    generation += on && !before;
    wki_profiling = on ? WKI_SWITCH_ON : WKI_SWITCH_OFF;
    pthread_mutex_unlock(&lock);
    return before;
}

void wk_profile_reset(void) {
    pthread_mutex_lock(&lock);
    generation++;
    row_count = 0;
    pthread_mutex_unlock(&lock);
}

static int slowest_first(const void *a, const void *b) {
    double left = ((const row *)a)->seconds;
    double right = ((const row *)b)->seconds;
    return (left < right) - (left > right);
}

static void print_row(FILE *stream, const row *r, double all_seconds) {
    const double mib = 1 << 20;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s%s", r->name, r->suffix);
    locale_t hosts = wki_use_c_locale();
    fprintf(stream, "%-38s %9llu %11.2f %5.1f%% %11.1f %11.1f %10.1f\n", name, (unsigned long long)r->calls,
            1e3 * r->seconds, all_seconds > 0 ? 100 * r->seconds / all_seconds : 0,
            r->calls ? 1e6 * r->seconds / (double)r->calls : 0, (double)r->bytes / mib, (double)r->most_in_use / mib);
    uselocale(hosts);
}

wk_status wk_profile_print(FILE *stream) {
    if (!stream) {
        return wk_error_set(WK_ERROR_ARGUMENT, "profile_print(): the stream is NULL");
    }
    pthread_mutex_lock(&lock);
    qsort(rows, row_count, sizeof *rows, slowest_first);
    row total = {.name = "total", .suffix = ""};
    for (size_t i = 0; i < row_count; i++) {
        add_to(&total, &rows[i]);
    }
    fprintf(stream, "%-38s %9s %11s %6s %11s %11s %10s\n", "op", "calls", "ms", "share", "us a call", "MiB made",
            "MiB in use");
    for (size_t i = 0; i < row_count; i++) {
        print_row(stream, &rows[i], total.seconds);
    }
    print_row(stream, &total, total.seconds);
    pthread_mutex_unlock(&lock);
    if (fflush(stream) != 0 || ferror(stream)) {
        return wk_error_set(WK_ERROR_IO, "profile_print(): cannot write the table: %s", strerror(errno));
    }
    return WK_OK;
}
