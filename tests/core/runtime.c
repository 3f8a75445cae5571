/* Errors, scopes, references, options and the allocator. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/core/helpers.h"

TEST(the_first_error_sticks_and_every_op_refuses) {
    wk_tensor *x = TENSOR(WK_F32, WK_INTS(1, 2), 1, 2);
    wk_tensor *bias = wk_add(F32(1, 2), F32(1, 2, 3));
    ck_assert_ptr_null(wk_linear(x, x, bias));
    ck_assert_ptr_null(wk_zero_(x));
    ck_assert(isnan(wk_item(x)));
    ck_assert_int_eq(wk_numel(x), 2);
    assert_error(WK_ERROR_SHAPE, "add()", "[2]", "[3]");
    ck_assert_str_eq(wk_error_message(), "");
    assert_values(x, 1, 2);
}

static void count_and_try_to_clear(wk_status status, const char *message, void *calls) {
    ck_assert(status == WK_ERROR_USER && strcmp(message, "number 7") == 0);
    ++*(int *)calls;
    wk_error_clear();
}

TEST(the_handler_hears_of_the_first_error_only_and_cannot_hide_it) {
    int calls = 0;
    wk_set_error_handler(count_and_try_to_clear, &calls);
    wk_error_set(WK_ERROR_USER, "number %d", 7);
    ck_assert_int_eq(wk_error_set(WK_ERROR_IO, "another"), WK_ERROR_USER);
    ck_assert_int_eq(calls, 1);
    assert_error(WK_ERROR_USER, "number 7");
}

static void *fail_at_length(void *length) {
    wk_error_set(WK_ERROR_USER, "%*s", 100000, "end");
    *(size_t *)length = strlen(wk_error_message());
    return NULL;
}

TEST(an_error_is_its_threads_own_and_may_be_long) {
    size_t length = 0;
    on_threads(1, fail_at_length, &length);
    ck_assert_uint_eq(length, 100000);
    assert_ok();
}

TEST(a_scope_frees_all_but_its_survivors) {
    size_t before = live_bytes();
    wk_scope outer = wk_scope_begin();
    wk_scope inner = wk_scope_begin();
    wk_zeros(WK_INTS(100000), WK_F32, WK_CPU);
    wk_tensors kept = wk_scope_end_many(inner, WK_TENSORS(F32(1), NULL, F32(2)));
    ck_assert_uint_lt(live_bytes() - before, 10000);
    ck_assert_ptr_null(kept.v[1]);
    assert_values(wk_add(kept.v[0], kept.v[2]), 3);
    wk_scope_end(outer, NULL);
    ck_assert_uint_eq(live_bytes(), before);
}

TEST_EACH(a_survivor_keeps_one_reference_wherever_it_was_made, 12) {
    wk_tensor *older = F32(1);
    size_t before = live_bytes();
    wk_scope outer = wk_scope_begin();
    wk_scope inner = wk_scope_begin();
    wk_tensor *made = wk_full(WK_INTS(1), 2, WK_F32, WK_CPU);
    size_t with_one = live_bytes();
    for (int i = 0; i < _i; i++) {
        wk_empty_like(made);
    }
    assert_values(wk_scope_end(inner, made), 2);
    ck_assert_uint_eq(live_bytes(), with_one);
    wk_scope_begin();
    wk_scope_end(outer, older);
    ck_assert_uint_eq(live_bytes(), before);
    wk_scope_end(wk_scope_begin(), older);
    assert_values(older, 1);
}

TEST(ending_a_scope_ends_those_inside_it_once) {
    wk_scope outer = wk_scope_begin();
    wk_scope inner = wk_scope_begin();
    wk_scope_end(outer, NULL);
    wk_scope_begin();
    wk_scope later = wk_scope_begin(); /* in the same place on the stack */
    wk_scope_end(inner, NULL);
    assert_error(WK_ERROR_OWNERSHIP, "ended already");
    wk_scope_end((wk_scope){0, 0}, NULL);
    assert_error(WK_ERROR_OWNERSHIP, "wk_scope_begin");
    wk_scope_end(later, NULL);
}

static void *end_foreign_scope(void *scope) {
    wk_scope_begin();
    wk_scope_end(*(wk_scope *)scope, NULL);
    assert_error(WK_ERROR_OWNERSHIP, "another thread");
    return NULL;
}

TEST(a_scope_cannot_end_on_another_thread) {
    wk_scope scope = wk_scope_begin();
    on_threads(1, end_foreign_scope, &scope);
    wk_scope_end(scope, NULL);
}

static void *work_without_a_scope(void *retained) {
    wk_tensor *t = wk_ones(WK_INTS(1000), WK_F32, WK_CPU);
    ck_assert_uint_eq(wk_root_scope_size(), 1);
    wk_add_scalar_(t, 1);
    ck_assert_uint_eq(wk_root_scope_size(), 1);
    wk_add_scalar(t, 1);
    ck_assert_uint_eq(wk_root_scope_size(), 2);
    wk_release(retained);
    return NULL;
}

TEST(the_root_scope_grows_visibly_and_ends_with_its_thread) {
    size_t before = live_bytes();
    wk_scope scope = wk_scope_begin();
    wk_tensor *t = wk_retain(F32(1));
    wk_scope_end(scope, NULL);
    on_threads(1, work_without_a_scope, t);
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(a_release_with_no_retain_is_an_error_and_frees_nothing) {
    wk_tensor *t = F32(5);
    wk_release(wk_retain(t));
    wk_release(t);
    assert_error(WK_ERROR_OWNERSHIP, "not retained");
    assert_values(t, 5);
}

TEST(options_need_their_size_and_may_be_older) {
    wk_tensor *logits = TENSOR(WK_F32, WK_INTS(2, 2), 0, 0, 0, 0);
    wk_cross_entropy_options options = {.reduction = WK_REDUCTION_SUM};
    wk_cross_entropy(logits, I64(0, 1), &options);
    assert_error(WK_ERROR_ARGUMENT, "cross_entropy()", "wk_cross_entropy_options", "no valid size");
    options.size = sizeof options + 8;
    wk_cross_entropy(logits, I64(0, 1), &options);
    assert_error(WK_ERROR_ARGUMENT, "knows only");

    ck_assert_int_eq(wk_cross_entropy_options_init(&options, offsetof(wk_cross_entropy_options, label_smoothing)),
                     WK_OK);
    options.reduction = WK_REDUCTION_SUM;
    options.label_smoothing = 99; /* beyond the size, so not read */
    assert_values(wk_cross_entropy(logits, I64(0, -100), &options), M_LN2);
}

TEST(repeating_work_asks_the_system_for_nothing) {
    wk_memory_set_caching(true);
    size_t calls[3];
    for (int step = 0; step < 3; step++) {
        wk_scope scope = wk_scope_begin();
        wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(300, 70), WK_F32, WK_CPU), true);
        wk_backward(wk_sum(wk_tanh(wk_linear(x, x, NULL))));
        wk_scope_end(scope, NULL);
        calls[step] = wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS);
    }
    ck_assert(calls[0] > 0 && calls[2] == calls[0]);
    ck_assert_uint_gt(wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES), 0);
    wk_shutdown();
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES), 0);
}

TEST(ever_changing_sizes_do_not_pile_up_in_the_cache) {
    wk_memory_set_caching(true);
    const int64_t largest = 64 << 20;
    for (int64_t size = 1 << 20; size <= largest; size += size / 8) {
        wk_scope scope = wk_scope_begin();
        wk_empty(WK_INTS(size), WK_U8, WK_CPU);
        wk_scope_end(scope, NULL);
    }
    ck_assert_uint_le(wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES), 4 * largest);
}

static void cache_a_block(int64_t bytes) {
    wk_scope scope = wk_scope_begin();
    wk_empty(WK_INTS(bytes), WK_U8, WK_CPU);
    wk_scope_end(scope, NULL);
}

TEST(a_run_of_small_blocks_may_take_the_cache_past_its_floor) {
    const int64_t cache_floor = 64 << 20;
    wk_memory_set_caching(true);
    for (int64_t mib = 18; mib <= 22; mib += 2) {
        cache_a_block(mib << 20);
    }
    for (int64_t bytes = 2 << 20; bytes >= 8192; bytes /= 2) {
        if ((int64_t)wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES) + bytes <= cache_floor) {
            cache_a_block(bytes);
        }
    }
    ck_assert_int_gt((int64_t)wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES), cache_floor - 16384);
    for (int i = 0; i < 8; i++) {
        assert_values(wk_sum(wk_ones(WK_INTS(112), WK_F32, WK_CPU)), 112);
    }
    wk_memory_empty_cache(WK_CPU);
    ck_assert_uint_eq(wk_memory_stat(WK_CPU, WK_MEMORY_CACHED_BYTES), 0);
}

TEST(a_limit_turns_a_large_request_into_an_error) {
    wk_memory_set_limit(WK_CPU, live_bytes() + 100000);
    wk_memory_reset_peak(WK_CPU);
    ck_assert_ptr_nonnull(wk_zeros(WK_INTS(20000), WK_F32, WK_CPU));
    ck_assert_uint_ge(wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES), 80000);
    ck_assert_ptr_null(wk_zeros(WK_INTS(20000), WK_F32, WK_CPU));
    assert_error(WK_ERROR_MEMORY, "zeros()", "limit");
}

TEST(a_limit_refuses_all_of_a_tensor_or_none) {
    wk_memory_set_caching(true);
    size_t before = live_bytes();
    size_t room = 1;
    for (; !wk_memory_set_limit(WK_CPU, before + room) && !wk_empty(WK_INTS(1), WK_F32, WK_CPU); room++) {
        assert_error(WK_ERROR_MEMORY, "limit");
        ck_assert_uint_eq(live_bytes(), before);
    }
    ck_assert_uint_eq(live_bytes(), before + room);
}

static void *read_live_bytes(void *bytes) {
    *(size_t *)bytes = live_bytes();
    return NULL;
}

static wk_tensor *compare_with_another_thread(wk_tensor *grad, void *calls) {
    size_t seen_there = 0;
    on_threads(1, read_live_bytes, &seen_there);
    ck_assert_uint_eq(seen_there, live_bytes());
    ++*(int *)calls;
    return grad;
}

TEST(what_a_call_has_freed_is_free_for_all_threads_whenever_the_users_code_runs) {
    wk_memory_set_caching(true);
    int calls = 0;
    wk_scope scope = wk_scope_begin();
    wk_tensor *hooked = wk_exp(LEAF(1, 2));
    wk_register_hook(hooked, compare_with_another_thread, &calls);
    wk_backward(wk_sum(wk_tanh(hooked)));
    compare_with_another_thread(NULL, &calls);
    wk_scope_end(scope, NULL);
    compare_with_another_thread(NULL, &calls);
    ck_assert_int_eq(calls, 3);
}

TEST(the_peak_does_not_count_what_a_call_has_freed) {
    size_t peaks[2];
    for (int caching = 0; caching < 2; caching++) {
        wk_memory_set_caching(caching);
        wk_scope scope = wk_scope_begin();
        wk_tensor *y = wk_requires_grad_(wk_ones(WK_INTS(1024), WK_F32, WK_CPU), true);
        for (int i = 0; i < 20; i++) {
            y = wk_neg(y);
        }
        y = wk_sum(y);
        wk_memory_reset_peak(WK_CPU);
        size_t before = live_bytes();
        wk_backward(y);
        peaks[caching] = wk_memory_stat(WK_CPU, WK_MEMORY_PEAK_BYTES) - before;
        wk_scope_end(scope, NULL);
    }
    ck_assert_uint_lt(peaks[1], peaks[0] + 1024 * sizeof(float)); /* size classes round up, by less than a tensor */
}

static bool wants_huge_pages(const char *address) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    ck_assert_ptr_nonnull(maps);
    bool is_inside = false;
    bool wants = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest = NULL;
        uintptr_t begin = strtoull(line, &rest, 16);
        if (*rest == '-') {
            is_inside = begin <= (uintptr_t)address && (uintptr_t)address < strtoull(rest + 1, NULL, 16);
        }
        wants = wants || (is_inside && strstr(line, "VmFlags:") && strstr(line, " hg"));
    }
    fclose(maps);
    return wants;
}

TEST(a_large_tensor_asks_for_huge_pages_within_itself_only) {
    const int64_t bytes = (64 << 20) + 1; /* its size class has 8 MiB to spare */
    const char *data = wk_data_ptr(wk_empty(WK_INTS(bytes), WK_U8, WK_CPU));
    ck_assert(!wants_huge_pages(data + bytes + 4096));
    ck_assert(wants_huge_pages(data + bytes / 2) || access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0);
}

TEST(a_missing_device_and_an_absurd_thread_count_are_errors) {
    wk_zeros(WK_INTS(1), WK_F32, WK_CUDA(99));
    assert_error(WK_ERROR_DEVICE, "cuda:99");
    wk_set_num_threads(1 << 30);
    assert_error(WK_ERROR_ARGUMENT, "set_num_threads()");
}
