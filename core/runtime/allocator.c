/* The caching allocator: free lists by size class, in front of a replaceable source of memory. */
#include "core/runtime/allocator.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "core/backend/plugin.h"
#include "core/backend/size_classes.h"
#include "core/runtime/settings.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UNDER_ASAN
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define UNDER_ASAN
#endif

enum {
    UNCACHED = -1,
    /* Sizes that keep changing would fill every class. The cache is emptied once it outgrows this floor and twice the
     * most that was ever live, which the mix of sizes in a repeating step stays below. */
    CACHE_FLOOR = 64 << 20
};

typedef struct {
    wk_allocate_fn allocate;
    wk_release_fn release;
    void *user;
} source;

/* It stands in the WKI_ALIGNMENT bytes before the block. */
typedef struct header {
    struct header *next;
    size_t bytes;
    int size_class;
    source origin;
} header;
_Static_assert(sizeof(header) <= WKI_ALIGNMENT, "the header must fit before the block");

static void *system_allocate(size_t bytes, size_t alignment, void *user) {
    (void)user;
    void *block = NULL;
    return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static void system_release(void *block, void *user) {
    (void)user;
    free(block);
}

static struct {
    pthread_mutex_t lock;
    source origin;
    wki_switch no_caching;
    size_t live, peak, highest, cached, limit, system_allocations;
    header *free_lists[WKI_CLASS_COUNT];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .origin = {system_allocate, system_release, NULL},
#ifdef UNDER_ASAN
          .no_caching = WKI_SWITCH_ON
#endif
};

static bool is_caching(void) {
    return !wki_switch_get(&pool.no_caching, "WICK_NO_CACHING");
}

static void empty_cache(void) {
    for (int c = 0; c < WKI_CLASS_COUNT && pool.cached; c++) {
        while (pool.free_lists[c]) {
            header *block = pool.free_lists[c];
            pool.free_lists[c] = block->next;
            pool.cached -= block->bytes;
            block->origin.release(block, block->origin.user);
        }
    }
}

static header *take_from_source(size_t bytes, int size_class) {
    bool over_limit = pool.limit && pool.live + pool.cached + bytes > pool.limit;
    if (over_limit || (pool.cached > CACHE_FLOOR && pool.cached / 2 > pool.highest)) {
        empty_cache();
    }
    pool.system_allocations++;
    header *block = pool.origin.allocate(WKI_ALIGNMENT + bytes, WKI_ALIGNMENT, pool.origin.user);
    if (!block && pool.cached) {
        empty_cache();
        block = pool.origin.allocate(WKI_ALIGNMENT + bytes, WKI_ALIGNMENT, pool.origin.user);
    }
    if (block) {
        *block = (header){.bytes = bytes, .size_class = size_class, .origin = pool.origin};
    }
    return block;
}

void *wki_alloc(size_t bytes) {
    if (bytes > WKI_LARGEST_BLOCK) {
        wki_fail(WK_ERROR_MEMORY, "out of memory: the size asked for is larger than any address space");
        return NULL;
    }
    pthread_mutex_lock(&pool.lock);
    size_t rounded = bytes;
    int size_class = is_caching() ? wki_size_class_of(&rounded) : UNCACHED;
    size_t live = pool.live;
    size_t limit = pool.limit;
    bool over_limit = limit && live + rounded > limit;
    header *block = NULL;
    if (!over_limit && size_class != UNCACHED && pool.free_lists[size_class]) {
        block = pool.free_lists[size_class];
        pool.free_lists[size_class] = block->next;
        pool.cached -= rounded;
    } else if (!over_limit) {
        block = take_from_source(rounded, size_class);
    }
    if (block) {
        pool.live += rounded;
        pool.peak = pool.live > pool.peak ? pool.live : pool.peak;
        pool.highest = pool.live > pool.highest ? pool.live : pool.highest;
    }
    pthread_mutex_unlock(&pool.lock);

    if (over_limit) {
        wki_fail(WK_ERROR_MEMORY, "out of memory: %zu bytes more, with %zu in use, would pass the limit of %zu", bytes,
                 live, limit);
    } else if (!block) {
        wki_fail(WK_ERROR_MEMORY, "out of memory: the system refused %zu bytes, with %zu in use", bytes, live);
    }
    return block ? (char *)block + WKI_ALIGNMENT : NULL;
}

void wki_free(void *block) {
    if (!block) {
        return;
    }
    header *head = (header *)((char *)block - WKI_ALIGNMENT);
    pthread_mutex_lock(&pool.lock);
    pool.live -= head->bytes;
    bool same_source = head->origin.release == pool.origin.release && head->origin.user == pool.origin.user;
    if (head->size_class != UNCACHED && same_source && is_caching()) {
        head->next = pool.free_lists[head->size_class];
        pool.free_lists[head->size_class] = head;
        pool.cached += head->bytes;
    } else {
        head->origin.release(head, head->origin.user);
    }
    pthread_mutex_unlock(&pool.lock);
}

void *wki_alloc_array(size_t count, size_t size) {
    size_t bytes;
    return wki_alloc(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

void *wki_alloc_zeroed(size_t count, size_t size) {
    void *block = wki_alloc_array(count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

char *wki_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = wki_alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

wk_status wki_reserve(void *array_address, size_t *capacity, size_t needed, size_t size) {
    enum { FIRST_CAPACITY = 16 };
    if (needed <= *capacity) {
        return WK_OK;
    }
    size_t grown = *capacity ? 2 * *capacity : FIRST_CAPACITY;
    grown = grown > needed ? grown : needed;
    void *larger = wki_alloc_array(grown, size);
    if (!larger) {
        return wk_error();
    }
    void *array;
    memcpy(&array, array_address, sizeof array);
    if (array) {
        memcpy(larger, array, *capacity * size);
        wki_free(array);
    }
    memcpy(array_address, &larger, sizeof larger);
    *capacity = grown;
    return WK_OK;
}

/* Locks the pool and returns true for the CPU. For any other device it sets *gpu, to NULL with an error raised if there
 * is no such device. */
static bool lock_pool_of(wk_device device, const char *name, const wki_plugin **gpu) {
    if (device.type != WK_DEVICE_CPU || device.index != 0) {
        bool entered = wki_enter(name, NULL);
        *gpu = wki_backend_for(device) ? wki_plugin_in_use() : NULL;
        wki_leave(entered);
        return false;
    }
    pthread_mutex_lock(&pool.lock);
    return true;
}

size_t wk_memory_stat(wk_device device, wk_memory_counter counter) {
    if ((unsigned)counter > WK_MEMORY_SYSTEM_ALLOCATIONS) {
        wk_error_set(WK_ERROR_ARGUMENT, "memory_stat(): there is no counter %d", (int)counter);
        return 0;
    }
    const wki_plugin *gpu;
    if (!lock_pool_of(device, "memory_stat", &gpu)) {
        return gpu ? gpu->memory_stat(device.index, counter) : 0;
    }
    const size_t counters[] = {[WK_MEMORY_LIVE_BYTES] = pool.live,
                               [WK_MEMORY_PEAK_BYTES] = pool.peak,
                               [WK_MEMORY_CACHED_BYTES] = pool.cached,
                               [WK_MEMORY_SYSTEM_ALLOCATIONS] = pool.system_allocations};
    pthread_mutex_unlock(&pool.lock);
    return counters[counter];
}

void wk_memory_reset_peak(wk_device device) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_reset_peak", &gpu)) {
        pool.peak = pool.live;
        pthread_mutex_unlock(&pool.lock);
    } else if (gpu) {
        gpu->reset_peak(device.index);
    }
}

void wk_memory_empty_cache(wk_device device) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_empty_cache", &gpu)) {
        empty_cache();
        pthread_mutex_unlock(&pool.lock);
    } else if (gpu) {
        gpu->empty_cache(device.index);
    }
}

wk_status wk_memory_set_limit(wk_device device, size_t bytes) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_set_limit", &gpu)) {
        pool.limit = bytes;
        pthread_mutex_unlock(&pool.lock);
    } else if (gpu) {
        gpu->set_limit(device.index, bytes);
    } else {
        return wk_error();
    }
    return WK_OK;
}

bool wk_memory_set_caching(bool on) {
    pthread_mutex_lock(&pool.lock);
    bool before = is_caching();
    pool.no_caching = on ? WKI_SWITCH_OFF : WKI_SWITCH_ON;
    if (!on) {
        empty_cache();
    }
    pthread_mutex_unlock(&pool.lock);
    return before;
}

wk_status wk_set_allocator(wk_allocate_fn allocate, wk_release_fn release, void *user) {
    if (!allocate != !release) {
        return wk_error_set(WK_ERROR_ARGUMENT, "set_allocator(): give both functions or neither");
    }
    pthread_mutex_lock(&pool.lock);
    empty_cache();
    pool.origin = allocate ? (source){allocate, release, user} : (source){system_allocate, system_release, NULL};
    pthread_mutex_unlock(&pool.lock);
    return WK_OK;
}
