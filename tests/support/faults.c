/* Failing each allocation in turn, through the public allocator hook. */
#include <stdatomic.h>
#include <stdlib.h>

#include "tests/support/test.h"

/* The allocation that brings *countdown to 0 fails, and the others succeed. */
static void *allocate(size_t bytes, size_t alignment, void *countdown) {
    void *block = NULL;
    if (atomic_fetch_sub((atomic_int *)countdown, 1) == 1 || posix_memalign(&block, alignment, bytes) != 0) {
        return NULL;
    }
    return block;
}

static void release(void *block, void *countdown) {
    (void)countdown;
    free(block);
}

int test_fail_each_allocation(void (*body)(void *user), void *user) {
    static atomic_int countdown;
    bool caching = wk_memory_set_caching(false);
    int failures = 0;
    for (bool failed = true; failed; failures += failed) {
        size_t live = wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES);
        wk_scope scope = wk_scope_begin();
        countdown = failures + 1;
        wk_set_allocator(allocate, release, &countdown);
        body(user);
        wk_set_allocator(NULL, NULL, NULL);
        wk_scope_end(scope, NULL);
        failed = countdown <= 0;
        ck_assert_msg(wk_error() == (failed ? WK_ERROR_MEMORY : WK_OK), "allocation %d: status %d, \"%s\"",
                      failures + 1, wk_error(), wk_error_message());
        wk_error_clear();
        ck_assert_msg(wk_memory_stat(WK_CPU, WK_MEMORY_LIVE_BYTES) == live, "allocation %d: a leak", failures + 1);
    }
    wk_memory_set_caching(caching);
    return failures;
}
