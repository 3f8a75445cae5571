/* Version counters, the write rule, and histories that follow writes through views. */
#include "tests/core/helpers.h"

TEST(flattening_one_dimension_gives_the_tensor_itself) {
    wk_tensor *x = wk_zeros(WK_INTS(2, 3), WK_F32, WK_CPU);
    ck_assert(wk_flatten(x, 0, -2) == x && wk_flatten(x, -1, 1) == x && wk_flatten(x, 0, 1) != x);
    ck_assert_ptr_null(wk_flatten(x, 2, 2));
    assert_error(WK_ERROR_INDEX, "flatten()");
    ck_assert_ptr_null(wk_flatten(x, -3, -3));
    assert_error(WK_ERROR_INDEX, "flatten()");
}

static wk_tensor *head(wk_tensor *t, int64_t count) {
    return wk_slice(t, 0, 0, count, 1);
}

TEST(views_and_detach_share_a_counter_and_data_has_its_own) {
    wk_tensor *x = F32(1, 2);
    wk_tensor *data = wk_data(x);
    wk_zero_(head(x, 1));
    wk_zero_(wk_detach(x));
    wk_fill_(data, 7);
    ck_assert(wk_version(x) == 2 && wk_version(data) == 1 && !wk_is_view(data) && !wk_is_view(wk_detach(x)));
    assert_values(x, 7, 7);
}

TEST(a_tensor_that_needs_no_gradient_is_watched_too) {
    wk_tensor *c = F64(2);
    wk_tensor *loss = wk_mul(LEAF(1), c);
    wk_set_grad_enabled(false);
    wk_add_out(c, c, c);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "input 1 of mul", "add_out");
}

TEST(a_write_to_what_no_gradient_needs_is_harmless) {
    wk_tensor *x = LEAF(1, 2);
    wk_tensor *y = times_one(x);
    wk_tensor *loss = wk_sum(wk_mul(y, F64(3, 4)));
    wk_zero_(y);
    wk_backward(loss);
    assert_values(wk_grad(x), 3, 4);
}

TEST(leaves_and_their_views_are_written_only_with_gradients_off) {
    wk_tensor *x = LEAF(1, 2);
    wk_zero_(x);
    assert_error(WK_ERROR_IN_PLACE, "zero_(): a leaf that requires grad is used in an in-place operation");
    wk_tensor *view = head(x, 1);
    wk_zero_(view);
    assert_error(WK_ERROR_IN_PLACE, "a view of a leaf that requires grad is used in an in-place operation");
    wk_set_grad_enabled(false);
    wk_fill_(view, 5);
    wk_set_grad_enabled(true);
    wk_backward(wk_mul(view, view));
    assert_values(wk_grad(x), 10, 0);
}

TEST(a_view_made_with_gradients_off_is_restricted_and_so_are_its_views) {
    wk_tensor *plain = F64(1, 2);
    wk_set_grad_enabled(false);
    wk_tensor *view = head(plain, 2);
    wk_set_grad_enabled(true);
    wk_add_scalar_(view, 1);
    assert_values(plain, 2, 3);
    wk_mul_(head(view, 1), LEAF(2));
    assert_error(WK_ERROR_IN_PLACE, "made with gradients off", "Clone it first");
}

TEST(a_restricted_view_cannot_be_used_after_its_base_was_written) {
    wk_tensor *base = F64(1, 2);
    wk_tensors parts = wk_split(base, 1, 0);
    wk_add_scalar_(base, 1);
    assert_values(wk_mul(parts.v[0], LEAF(1)), 2);
    wk_mul_(base, LEAF(3));
    wk_exp(parts.v[0]);
    assert_error(WK_ERROR_IN_PLACE, "exp()", "one of several outputs", "written by mul_");
    wk_set_grad_enabled(false);
    assert_values(times_one(parts.v[0]), 6);
}

TEST(other_views_pick_up_a_write_when_next_used) {
    wk_tensor *w = LEAF(2, 3);
    wk_tensor *base = F64(1, 10, 100);
    wk_tensor *tail = wk_slice(base, 0, 1, 3, 1);
    ck_assert(!wk_requires_grad(tail) && wk_is_leaf(tail));
    wk_mul_(head(base, 2), w);
    ck_assert(wk_requires_grad(tail) && !wk_is_leaf(tail));
    wk_backward(wk_sum(tail));
    assert_values(wk_grad(w), 0, 10);
}

TEST(an_operand_that_the_write_overlaps_keeps_its_old_values_for_backward) {
    wk_tensor *x = LEAF(2, 3, 5);
    wk_tensor *y = times_one(x);
    wk_mul_(wk_slice(y, 0, 1, 3, 1), head(y, 2));
    assert_values(y, 2, 6, 15);
    wk_backward(wk_sum(y));
    assert_values(wk_grad(x), 4, 7, 3);
}

TEST(a_view_that_becomes_a_leaf_guards_its_old_base) {
    wk_tensor *flat = F64(1, 2, 3);
    wk_scope scope = wk_scope_begin();
    wk_tensor *leaf = wk_requires_grad_(head(flat, 2), true);
    wk_backward(wk_sum(wk_mul(leaf, leaf)));
    assert_values(wk_grad(leaf), 2, 4);
    wk_zero_(head(leaf, 1));
    assert_error(WK_ERROR_IN_PLACE, "a view of a leaf");
    wk_mul_(flat, LEAF(2));
    assert_error(WK_ERROR_IN_PLACE, "a leaf that requires grad");
    wk_mul_(wk_requires_grad_(leaf, false), LEAF(2));
    assert_error(WK_ERROR_IN_PLACE, "a leaf that requires grad");
    wk_scope_end(scope, NULL);
    assert_values(wk_mul_(flat, LEAF(2)), 2, 4, 6);
}

TEST(a_view_taken_before_its_base_required_grad_passes_gradients) {
    wk_tensor *x = F64(1, 2);
    wk_tensor *view = head(x, 1);
    wk_requires_grad_(x, true);
    wk_backward(view);
    assert_values(wk_grad(x), 1, 0);
}

TEST(a_recorded_write_into_a_base_that_overlaps_itself_is_refused) {
    wk_tensor *repeated = wk_detach(wk_expand(F64(1, 2), WK_INTS(3, 2)));
    wk_mul_(wk_select(repeated, 0, 0), LEAF(2));
    assert_error(WK_ERROR_IN_PLACE, "overlaps itself");
}

TEST(as_strided_beyond_its_input_sends_the_gradient_to_the_base) {
    wk_tensor *x = LEAF(1, 2, 3, 4);
    wk_backward(wk_sum(wk_as_strided(head(x, 1), WK_INTS(2, 2), WK_INTS(1, 1), 1)));
    assert_values(wk_grad(x), 0, 1, 2, 1);
    wk_as_strided(x, WK_INTS(2), WK_INTS(4), 0);
    assert_error(WK_ERROR_SHAPE, "reaches outside");
}

TEST(as_strided_cannot_bring_back_a_gradient_that_was_off) {
    wk_tensor *x = LEAF(1, 2, 3, 4);
    wk_set_grad_enabled(false);
    wk_tensor *cut = head(x, 2);
    wk_set_grad_enabled(true);
    wk_backward(wk_sum(wk_as_strided(wk_split(cut, 1, 0).v[0], WK_INTS(4), WK_INTS(1), 0)));
    ck_assert_ptr_null(wk_grad(x));
}

TEST(set_data_keeps_the_counter_and_what_was_saved) {
    wk_tensor *x = LEAF(3);
    wk_tensor *loss = wk_mul(x, x);
    wk_tensor *other = wk_fill_(F64(0), 10);
    wk_set_data(x, other);
    ck_assert(wk_shares_storage(x, other) && wk_version(x) == 0 && wk_requires_grad(x));
    wk_backward(loss);
    assert_values(wk_grad(x), 6);
    wk_backward(wk_mul(x, x));
    assert_values(wk_grad(x), 26);
}

TEST(set_data_with_another_shape_ends_old_graphs_and_old_views) {
    wk_tensor *x = LEAF(3);
    wk_tensor *loss = times_one(x);
    wk_set_data(x, F32(1, 2));
    wk_backward(loss);
    assert_error(WK_ERROR_AUTOGRAD, "another shape or dtype");
    wk_backward(wk_sum(x));
    assert_values(wk_grad(x), 1, 1);

    wk_set_data(times_one(x), F32(1));
    assert_error(WK_ERROR_SHAPE, "has a history");

    wk_tensor *base = F64(1, 2);
    wk_tensor *view = head(base, 1);
    wk_set_data(base, F64(3, 4));
    wk_mul_(view, LEAF(2));
    assert_error(WK_ERROR_IN_PLACE, "set_data");
}

TEST(an_in_place_transpose_bumps_the_version_and_keeps_older_views_right) {
    wk_tensor *x = wk_requires_grad_(TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 4), true);
    wk_tensor *y = times_one(x);
    wk_tensor *first_row = wk_select(y, 0, 0);
    wk_set_grad_enabled(false);
    ck_assert_ptr_eq(wk_transpose_(y, 0, 1), y);
    wk_set_grad_enabled(true);
    ck_assert_uint_eq(wk_version(y), 1);
    wk_mul_(y, TENSOR(WK_F64, WK_INTS(2, 2), 10, 20, 30, 40));
    wk_backward(wk_sum(first_row));
    assert_values(wk_grad(x), 10, 30, 0, 0);
    wk_unsqueeze_(x, 0);
    assert_error(WK_ERROR_IN_PLACE, "unsqueeze_()", "a leaf that requires grad");
}

TEST(foreach_reads_every_operand_before_it_writes_any) {
    wk_tensor *a = F32(1);
    wk_tensor *b = F32(10);
    wk_foreach_add_(WK_TENSORS(a, b), WK_TENSORS(b, a));
    assert_values(wk_cat(WK_TENSORS(a, b), 0), 11, 11);
    wk_foreach_mul_(WK_TENSORS(a, a), WK_TENSORS(wk_scalar(2)));
    assert_values(a, 44);
    wk_foreach_zero_(WK_TENSORS(a, LEAF(1)));
    assert_error(WK_ERROR_IN_PLACE, "foreach_zero_()", "a leaf");
    assert_values(a, 44);
}

TEST(foreach_refuses_up_front_what_an_earlier_entry_would_make_unwritable) {
    wk_tensor *base = F64(1, 2);
    wk_tensors parts = wk_split(base, 1, 0);
    wk_foreach_add_(WK_TENSORS(head(base, 1), parts.v[1]), WK_TENSORS(LEAF(5), F64(5)));
    assert_error(WK_ERROR_IN_PLACE, "one of several outputs");
    assert_values(base, 1, 2);
    wk_foreach_add_(WK_TENSORS(head(base, 1), F64(0)), WK_TENSORS(LEAF(5), parts.v[1]));
    assert_values(base, 6, 2);
}

TEST(a_gradient_changes_shape_with_its_leaf) {
    wk_tensor *x = wk_requires_grad_(wk_zeros(WK_INTS(2, 2), WK_F64, WK_CPU), true);
    backward_with(x, TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 4));
    wk_set_grad_enabled(false);
    wk_unsqueeze_(wk_transpose_(x, 0, 1), 0);
    wk_set_grad_enabled(true);
    wk_backward(wk_sum(x));
    assert_shape(wk_grad(x), 1, 2, 2);
    assert_values(wk_grad(x), 2, 4, 3, 5);

    wk_tensor *older = wk_sum(x);
    wk_set_grad_enabled(false);
    wk_squeeze_(x, 0);
    wk_autograd_backward(WK_TENSORS(older), WK_TENSORS(x), NULL);
    assert_error(WK_ERROR_AUTOGRAD, "another shape");
}
