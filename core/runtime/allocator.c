/* The caching allocator: free lists by size class, in front of a replaceable source of memory. */
#include "core/runtime/allocator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/backend/plugin.h"
#include "core/backend/size_classes.h"
#include "core/runtime/settings.h"
#include "core/runtime/spin_lock.h"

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
    CACHE_FLOOR = 64 << 20,
    /* Beside the work on a larger block the lock costs nothing, and another thread may be short of the memory. */
    LARGEST_DEFERRED = 16 << 10,
    /* Handles, counters and nodes are no larger than this, and come from the C library so many at a time. */
    LARGEST_STOCKED = 512,
    STOCK = 64,
    HUGE_PAGE = 2 << 20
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
    wki_spin_lock lock;
    source origin;
    wki_switch no_caching;
    size_t live, peak, highest, cached, limit, system_allocations;
    header *free_lists[WKI_CLASS_COUNT];
} pool = {.origin = {system_allocate, system_release, NULL},
#ifdef UNDER_ASAN
          .no_caching = WKI_SWITCH_ON
#endif
};

WKI_THREAD_LOCAL bool wki_defers_frees;
static WKI_THREAD_LOCAL header *freed; /* by this thread, and still counted as live */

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

static inline void give_back(header *block) {
    pool.live -= block->bytes;
    bool same_source = block->origin.release == pool.origin.release && block->origin.user == pool.origin.user;
    if (block->size_class != UNCACHED && same_source && is_caching()) {
        block->next = pool.free_lists[block->size_class];
        pool.free_lists[block->size_class] = block;
        pool.cached += block->bytes;
    } else {
        block->origin.release(block, block->origin.user);
    }
}

static void lock_pool(void) {
    header *block = freed;
    freed = NULL;
    wki_lock(&pool.lock);
    while (block) {
        header *next = block->next;
        give_back(block);
        block = next;
    }
}

static void unlock_pool(void) {
    wki_unlock(&pool.lock);
}

/* Huge pages spare a pass over a large tensor most of its page faults and walks of the page tables. Only those that lie
 * wholly within it are asked for, so no more becomes resident than the pass would touch. It is advice, and may fail. */
static void ask_for_huge_pages(char *start, size_t bytes) {
    size_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (bytes >= skipped + HUGE_PAGE) {
        madvise(start + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
}

static header *take_from_source(size_t asked, size_t bytes, int size_class) {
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
    if (block && pool.origin.allocate == system_allocate) {
        ask_for_huge_pages((char *)block, WKI_ALIGNMENT + asked);
    }
    if (block) {
        *block = (header){.bytes = bytes, .size_class = size_class, .origin = pool.origin};
    }
    return block;
}

/* The C library hands out blocks in order of address, so one at a time, handles and counters would lie between tensors'
 * elements. A walk over many handles would then miss the cache at each, and threads that stream through the elements
 * would pull them from each other. So the smallest blocks come a run at a time. */
static void stock_up(size_t bytes, int size_class) {
    if (bytes > LARGEST_STOCKED || pool.limit || pool.origin.allocate != system_allocate) {
        return;
    }
    /* The run joins the cache only when it is whole, since taking from the source can empty the cache. */
    header *run = NULL;
    size_t count = 0;
    for (header **end = &run; count < STOCK && (*end = take_from_source(bytes, bytes, size_class)) != NULL; count++) {
        end = &(*end)->next;
    }
    pool.free_lists[size_class] = run;
    pool.cached += count * bytes;
}

/* NULL on failure, for which it sets *over_limit if that is the reason. */
static void *take(size_t bytes, bool *over_limit) {
    if (bytes > WKI_LARGEST_BLOCK) {
        return NULL;
    }
    size_t rounded = bytes;
    int size_class = is_caching() ? wki_size_class_of(&rounded) : UNCACHED;
    if (pool.limit && pool.live + rounded > pool.limit) {
        *over_limit = true;
        return NULL;
    }
    if (size_class != UNCACHED && !pool.free_lists[size_class]) {
        stock_up(rounded, size_class);
    }
    header *block = size_class == UNCACHED ? NULL : pool.free_lists[size_class];
    if (block) {
        pool.free_lists[size_class] = block->next;
        pool.cached -= rounded;
    } else if (!(block = take_from_source(bytes, rounded, size_class))) {
        return NULL;
    }
    pool.live += rounded;
    pool.peak = pool.live > pool.peak ? pool.live : pool.peak;
    pool.highest = pool.live > pool.highest ? pool.live : pool.highest;
    return (char *)block + WKI_ALIGNMENT;
}

static header *header_of(void *block) {
    return (header *)((char *)block - WKI_ALIGNMENT);
}

/* `limit` is 0 unless it is the reason. */
static wk_status refuse(size_t bytes, size_t live, size_t limit) {
    if (bytes > WKI_LARGEST_BLOCK) {
        return wki_fail(WK_ERROR_MEMORY, "out of memory: the size asked for is larger than any address space");
    }
    if (limit) {
        return wki_fail(WK_ERROR_MEMORY, "out of memory: %zu bytes more, with %zu in use, would pass the limit of %zu",
                        bytes, live, limit);
    }
    return wki_fail(WK_ERROR_MEMORY, "out of memory: the system refused %zu bytes, with %zu in use", bytes, live);
}

wk_status wki_alloc_several(void **blocks, const size_t *bytes, int count) {
    lock_pool();
    bool over_limit = false;
    int taken = 0;
    while (taken < count && (blocks[taken] = take(bytes[taken], &over_limit)) != NULL) {
        taken++;
    }
    if (taken == count) {
        unlock_pool();
        return WK_OK;
    }
    size_t live = pool.live;
    size_t limit = over_limit ? pool.limit : 0;
    for (int i = 0; i < taken; i++) {
        give_back(header_of(blocks[i]));
    }
    unlock_pool();
    return refuse(bytes[taken], live, limit);
}

void *wki_alloc(size_t bytes) {
    void *block = NULL;
    wki_alloc_several(&block, &bytes, 1);
    return block;
}

void wki_finish_frees(void) {
    if (freed) {
        lock_pool();
        unlock_pool();
    }
}

void wki_free(void *block) {
    if (!block) {
        return;
    }
    header *head = header_of(block);
    head->next = freed;
    freed = head;
    /* A sanitizer must hear of each free at once. */
    if (!wki_defers_frees || head->size_class == UNCACHED || head->bytes > LARGEST_DEFERRED) {
        wki_finish_frees();
    }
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
    lock_pool();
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
    unlock_pool();
    return counters[counter];
}

void wk_memory_reset_peak(wk_device device) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_reset_peak", &gpu)) {
        pool.peak = pool.live;
        unlock_pool();
    } else if (gpu) {
        gpu->reset_peak(device.index);
    }
}

void wk_memory_empty_cache(wk_device device) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_empty_cache", &gpu)) {
        empty_cache();
        unlock_pool();
    } else if (gpu) {
        gpu->empty_cache(device.index);
    }
}

wk_status wk_memory_set_limit(wk_device device, size_t bytes) {
    const wki_plugin *gpu;
    if (lock_pool_of(device, "memory_set_limit", &gpu)) {
        pool.limit = bytes;
        unlock_pool();
    } else if (gpu) {
        gpu->set_limit(device.index, bytes);
    } else {
        return wk_error();
    }
    return WK_OK;
}

bool wk_memory_set_caching(bool on) {
    lock_pool();
    bool before = is_caching();
    pool.no_caching = on ? WKI_SWITCH_OFF : WKI_SWITCH_ON;
    if (!on) {
        empty_cache();
    }
    unlock_pool();
    return before;
}

wk_status wk_set_allocator(wk_allocate_fn allocate, wk_release_fn release, void *user) {
    if (!allocate != !release) {
        return wk_error_set(WK_ERROR_ARGUMENT, "set_allocator(): give both functions or neither");
    }
    lock_pool();
    empty_cache();
    pool.origin = allocate ? (source){allocate, release, user} : (source){system_allocate, system_release, NULL};
    unlock_pool();
    return WK_OK;
}
