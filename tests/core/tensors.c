/* Making tensors, wrapping buffers, and the geometry behind views and overlap, the last against brute force. */
#include "core/tensor/overlap.h"
#include "tests/core/helpers.h"

TEST(impossible_shapes_are_errors) {
    wk_zeros(WK_INTS(2, -1), WK_F32, WK_CPU);
    assert_error(WK_ERROR_SHAPE, "[2, -1]", "negative");
    wk_zeros(WK_INTS(INT64_MAX / 2, 0, 4), WK_F32, WK_CPU);
    assert_error(WK_ERROR_SHAPE, "too many elements");
    wk_zeros((wk_ints){9, {1}}, WK_F32, WK_CPU);
    assert_error(WK_ERROR_SHAPE, "9 dimensions");
    wk_unsqueeze(wk_zeros(WK_INTS(1, 1, 1, 1, 1, 1, 1, 1), WK_F32, WK_CPU), 0);
    assert_error(WK_ERROR_SHAPE, "unsqueeze()", "9 dimensions");
    wk_zeros(WK_INTS(1), (wk_dtype)42, WK_CPU);
    assert_error(WK_ERROR_DTYPE, "42");
    wk_tensor *wide = wk_expand(F32(1), WK_INTS(INT64_C(1) << 40));
    wk_add(wide, wk_unsqueeze(wide, 1));
    assert_error(WK_ERROR_SHAPE, "too many elements");
}

TEST(arrays_go_out_in_row_major_order_and_converted) {
    const uint8_t bytes[] = {1, 2, 3, 4, 5, 6};
    wk_tensor *t = wk_transpose(wk_from_array(bytes, WK_INTS(2, 3), WK_U8, WK_CPU), 0, 1);
    float out[6];
    ck_assert_int_eq(wk_to_array(t, out, 6, WK_F32), WK_OK);
    ck_assert_mem_eq(out, ((float[]){1, 4, 2, 5, 3, 6}), sizeof out);
    wk_to_array(t, out, 5, WK_F32);
    assert_error(WK_ERROR_SHAPE, "6 elements, not 5");
}

static void count_release(void *data, void *calls) {
    ck_assert_ptr_nonnull(data);
    ++*(int *)calls;
}

TEST(a_wrapped_buffer_is_written_in_place_and_released_once_unused) {
    double buffer[] = {1, -1, 2, -1, 3};
    int releases = 0;
    wk_tensor *w = LEAF(1);
    wk_scope scope = wk_scope_begin();
    wk_tensor *t = wk_from_blob(buffer, WK_INTS(3), WK_INTS(2), WK_F64, WK_CPU, count_release, &releases);
    wk_tensor *loss = wk_scope_end(scope, wk_sum(wk_mul(wk_mul_scalar_(t, 10), w)));
    ck_assert_mem_eq(buffer, ((double[]){10, -1, 20, -1, 30}), sizeof buffer);
    ck_assert_int_eq(releases, 0);
    wk_backward(loss);
    ck_assert_int_eq(releases, 1);
    assert_values(wk_grad(w), 60);

    wk_from_blob(buffer, WK_INTS(2), WK_INTS(-1), WK_F64, WK_CPU, count_release, &releases);
    assert_error(WK_ERROR_SHAPE, "negative");
    wk_from_blob((char *)buffer + 1, WK_INTS(2), WK_NO_DIMS, WK_F64, WK_CPU, count_release, &releases);
    assert_error(WK_ERROR_ARGUMENT, "aligned");
    ck_assert_int_eq(releases, 1);
}

TEST(a_buffer_wrapped_twice_still_reads_before_it_writes) {
    float buffer[] = {1, 2, 3, 4};
    wk_tensor *head = wk_from_blob(buffer, WK_INTS(3), WK_NO_DIMS, WK_F32, WK_CPU, NULL, NULL);
    assert_values(wk_add_(wk_from_blob(buffer + 1, WK_INTS(3), WK_NO_DIMS, WK_F32, WK_CPU, NULL, NULL), head), 3, 5, 7);
}

TEST(a_write_through_a_pointer_is_caught_once_announced) {
    wk_tensor *c = F64(2);
    wk_tensor *loss = wk_mul(LEAF(1), c);
    *(double *)wk_data_ptr(c) = 3;
    wk_increment_version(c);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "increment_version");
}

enum { MAX_SPAN = 128 };

static int64_t below(int64_t bound) {
    return (int64_t)(wk_generator_next(NULL) % (uint64_t)bound);
}

static wki_geometry random_geometry(void) {
    wki_geometry g = {.shape.n = (int)below(4), .offset = below(8)};
    for (int d = 0; d < g.shape.n; d++) {
        g.shape.v[d] = below(12) ? 1 + below(4) : 0;
        g.strides[d] = below(13);
    }
    return g;
}

/* Where element i, in row-major order, lies. */
static int64_t position(const wki_geometry *g, int64_t i) {
    int64_t at = g->offset;
    for (int d = g->shape.n - 1; d >= 0 && g->shape.v[d] > 0; d--) {
        at += i % g->shape.v[d] * g->strides[d];
        i /= g->shape.v[d];
    }
    return at;
}

static void count_uses(const wki_geometry *g, int *uses) {
    for (int64_t i = 0; i < wki_numel(&g->shape); i++) {
        uses[position(g, i)]++;
    }
}

TEST(overlap_tests_are_exact) {
    wk_tensor *storage = wk_empty(WK_INTS(MAX_SPAN), WK_F32, WK_CPU);
    int wrong = 0;
    for (int trial = 0; trial < 50000; trial++) {
        wki_geometry a = random_geometry();
        wki_geometry b = random_geometry();
        int in_a[MAX_SPAN] = {0};
        int in_b[MAX_SPAN] = {0};
        count_uses(&a, in_a);
        count_uses(&b, in_b);
        bool repeats = false;
        bool meet = false;
        bool within = true;
        for (int i = 0; i < MAX_SPAN; i++) {
            repeats = repeats || in_a[i] > 1;
            meet = meet || (in_a[i] && in_b[i]);
            within = within && (!in_a[i] || in_b[i]);
        }
        wk_scope scope = wk_scope_begin();
        wrong += wki_overlaps_itself(&a) != repeats || wki_lies_within(&a, &b) != within ||
                 wki_overlap(wki_alias(storage, &a), wki_alias(storage, &b)) != meet;
        wk_scope_end(scope, NULL);
    }
    ck_assert_int_eq(wrong, 0);
}

TEST(a_view_is_found_exactly_where_strides_can_give_one) {
    int wrong = 0;
    int views = 0;
    for (int trial = 0; trial < 200000; trial++) {
        wki_geometry g = random_geometry();
        wki_geometry candidate = random_geometry();
        int64_t count = wki_numel(&g.shape);
        if (count == 0 || count != wki_numel(&candidate.shape)) {
            continue;
        }
        /* The only strides that could work are the distances to each dimension's second element. */
        wki_geometry steps = wki_row_major(&candidate.shape);
        candidate.offset = g.offset;
        for (int d = 0; d < candidate.shape.n; d++) {
            candidate.strides[d] = position(&g, steps.strides[d] % count) - g.offset;
        }
        bool possible = true;
        for (int64_t i = 0; i < count; i++) {
            possible = possible && position(&candidate, i) == position(&g, i);
        }
        wki_geometry view;
        bool found = wki_try_view(&g, &candidate.shape, &view);
        wrong += found != possible || (found && !wki_same_layout(&view, &candidate));
        views += found;
    }
    ck_assert(wrong == 0 && views > 1000);
}

TEST(a_number_cannot_be_written) {
    wk_tensor *number = wk_scalar(0);
    wk_add_(number, wk_sum(LEAF(1)));
    assert_error(WK_ERROR_IN_PLACE, "wk_scalar");
    wk_zero_(wk_unsqueeze(number, 0));
    assert_error(WK_ERROR_IN_PLACE, "wk_scalar");
}

TEST(views_that_no_storage_bounds_do_not_overflow) {
    const int64_t huge = INT64_MAX / 32;
    wk_tensor *t = wk_as_strided(F32(1), WK_INTS(1, 1), WK_INTS(huge, huge), 0);
    for (int i = 0; i < 64; i++) {
        t = wk_unsqueeze(wk_diagonal(t, 0, 0, 1), 0);
    }
    assert_error(WK_ERROR_SHAPE, "overflow");
    assert_shape(wk_tril(wk_empty(WK_INTS(0, INT64_C(1) << 31, 1 << 26), WK_F32, WK_CPU), 0), 0, INT64_C(1) << 31,
                 1 << 26);
}
