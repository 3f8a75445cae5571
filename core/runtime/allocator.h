/* Host memory for the whole library, from the caching allocator. */
#ifndef WICK_CORE_RUNTIME_ALLOCATOR_H
#define WICK_CORE_RUNTIME_ALLOCATOR_H

#include <wick/memory.h>

#include "core/runtime/thread_local.h"

enum { WKI_ALIGNMENT = 64 }; /* a cache line, and the widest vector */

/* These return memory on a multiple of WKI_ALIGNMENT, or NULL with WK_ERROR_MEMORY raised. A size of 0 is fine, and a
 * product that overflows fails. Any thread may free a block. */
void *wki_alloc(size_t bytes);
void *wki_alloc_array(size_t count, size_t size);
void *wki_alloc_zeroed(size_t count, size_t size);
char *wki_strdup(const char *text);
void wki_free(void *block);

/* Most of the time of an allocation or a free goes to the allocator's lock, which the next two calls take less often.
 */

/* All of the blocks, or none. */
wk_status wki_alloc_several(void **blocks, const size_t *bytes, int count);

/* While this is on, the small blocks that the thread frees wait until it next takes the lock, or turns this off. So no
 * allocation or counter of its own can tell. Returns what it was. */
extern WKI_THREAD_LOCAL bool wki_defers_frees;
void wki_finish_frees(void);
static inline bool wki_defer_frees(bool on) {
    bool before = wki_defers_frees;
    wki_defers_frees = on;
    if (before && !on) {
        wki_finish_frees();
    }
    return before;
}

/* Makes room for `needed` elements of `size` bytes in the array whose pointer is at `array_address`, doubling its
 * capacity as it goes. On failure the array stays as it was. */
wk_status wki_reserve(void *array_address, size_t *capacity, size_t needed, size_t size);

/* The one lasting copy of `text`, for names that graphs and version counters quote after their owner is gone. NULL with
 * an error raised on failure. Such copies are never freed, and do not count as live bytes. */
const char *wki_intern(const char *text);

#endif
