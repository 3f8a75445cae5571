/* The lock, the settings, the counters, and the report of a fault. */
#include "tests/cuda/sim/state.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#if WICK_WITH_BACKTRACE
#include <backtrace.h>
#endif

#include "tests/cuda/sim/grid.h"

sim_settings sim_setting;
sim_counters sim_counted;
_Thread_local int sim_device;

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static _Thread_local cudaError_t last_error;
static bool used, forked;
static int visible_cards[SIM_MAX_DEVICES], visible_count = -1;

static long long number_from(const char *variable, long long fallback) {
    const char *text = getenv(variable);
    char *end = NULL;
    long long number = text ? strtoll(text, &end, 10) : fallback;
    if (text && (end == text || *end || number < 0)) {
        sim_fault("%s=%s is not a count", variable, text);
    }
    return number;
}

static void after_fork(void) {
    forked = used;
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void read_settings(void) {
    sim_setting = (sim_settings){.reversed = number_from("WICK_SIM_REVERSED", 0),
                                 .check_races = number_from("WICK_SIM_RACES", 1),
                                 .portable = number_from("WICK_SIM_PORTABLE", 0),
                                 .devices = (int)number_from("WICK_SIM_DEVICES", 2),
                                 .multiprocessors = (int)number_from("WICK_SIM_MULTIPROCESSORS", 4),
                                 .memory_bytes = (size_t)number_from("WICK_SIM_MEMORY", 1 << 30),
                                 .error = (int)number_from("WICK_SIM_ERROR", 0)};
    pthread_atfork(NULL, NULL, after_fork);
}

sim_settings *sim_get_settings(void) {
    return &sim_setting;
}

/* As the driver does, it reads the list at first use, and up to the first entry that is no card. */
static void read_visible_cards(void) {
    char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (visible_count = list ? 0 : -1; list && visible_count < sim_setting.devices;) {
        char *end = NULL;
        long card = strtol(list, &end, 10);
        if (end == list || card < 0 || card >= sim_setting.devices) {
            break;
        }
        visible_cards[visible_count++] = (int)card;
        list = *end == ',' ? end + 1 : NULL;
    }
}

int sim_device_count(void) {
    return visible_count < 0 ? sim_setting.devices : visible_count;
}

int sim_card_of(int device) {
    return visible_count < 0 ? device : visible_cards[device];
}

cudaError_t sim_enter(void) {
    if (pthread_mutex_lock(&lock) == EDEADLK) {
        sim_fault("a host function in a stream calls CUDA");
    }
    if (sim_setting.devices > SIM_MAX_DEVICES) {
        sim_fault("it has at most %d devices", SIM_MAX_DEVICES);
    }
    if (!used) {
        read_visible_cards();
    }
    used = true;
    if (sim_setting.error) {
        return (cudaError_t)sim_setting.error;
    }
    return forked ? cudaErrorInitializationError : sim_device_count() == 0 ? cudaErrorNoDevice : cudaSuccess;
}

void sim_leave(const cudaError_t *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void sim_pause(unsigned microseconds) {
    pthread_mutex_unlock(&lock);
    usleep(microseconds);
    pthread_mutex_lock(&lock);
}

cudaError_t sim_error(cudaError_t error) {
    last_error = error == cudaSuccess ? last_error : error;
    return error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = sim_setting.error ? (cudaError_t)sim_setting.error : last_error;
    last_error = cudaSuccess;
    return error;
}

sim_counters sim_get_counters(void) {
    pthread_mutex_lock(&lock);
    sim_counters now = sim_counted;
    pthread_mutex_unlock(&lock);
    return now;
}

sim_counters sim_counters_since(sim_counters start) {
    sim_counters now = sim_get_counters();
    now.launches -= start.launches;
    now.products -= start.products;
    now.collectives -= start.collectives;
    now.synchronizations -= start.synchronizations;
    now.allocations -= start.allocations;
    now.frees -= start.frees;
    now.pinned_allocations -= start.pinned_allocations;
    now.uploads -= start.uploads;
    now.downloads -= start.downloads;
    now.device_copies -= start.device_copies;
    now.memsets -= start.memsets;
    return now;
}

#if WICK_WITH_BACKTRACE
static int print_frame(void *frames_left, uintptr_t address, const char *file, int line, const char *function) {
    (void)address;
    if (file && !strstr(file, "cuda/sim/")) {
        fprintf(stderr, "    %s:%d %.160s\n", file, line, function ? function : "");
        --*(int *)frames_left;
    }
    return *(int *)frames_left == 0;
}

static void ignore_error(void *user, const char *message, int number) {
    (void)user;
    (void)message;
    (void)number;
}

static void print_stack(void) {
    int frames_left = 12;
    backtrace_full(backtrace_create_state(NULL, 0, ignore_error, NULL), 0, print_frame, ignore_error, &frames_left);
}
#else
static void print_stack(void) {
}
#endif

void sim_fault(const char *format, ...) {
    fflush(stdout);
    fputs("CUDA simulator: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    sim_print_thread();
    print_stack();
    abort();
}

void *sim_new(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block) {
        sim_fault("the host is out of memory");
    }
    return block;
}

void *sim_reserve(size_t bytes) {
    void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) {
        sim_fault("cannot reserve %zu bytes of address space: %s", bytes, strerror(errno));
    }
    return block;
}

void *sim_grow(void *array, size_t count, size_t element_bytes) {
    bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    void *grown = full ? realloc(array, (count ? 2 * count : 1) * element_bytes) : array;
    if (!grown) {
        sim_fault("the host is out of memory");
    }
    return grown;
}
