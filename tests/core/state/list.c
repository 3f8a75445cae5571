/* Building a state and looking into it. */
#include <stdio.h>

#include "tests/support/test.h"

TEST(entries_keep_their_order_names_and_kinds) {
    int64_t step = 7;
    double rate = 0.5;
    wk_state *state = wk_state_new();
    wk_state_add_tensor(state, "model/", "0.weight", F32(1, 2));
    wk_state_add_int(state, NULL, "step", &step);
    wk_state_add_double(state, "a", "b", &rate);
    wk_state_add_text(state, "", "note", "hello");
    const char *names[] = {"model/0.weight", "step", "ab", "note"};
    wk_state_kind kinds[] = {WK_STATE_TENSOR, WK_STATE_INT, WK_STATE_DOUBLE, WK_STATE_TEXT};
    ck_assert_uint_eq(wk_state_len(state), 4);
    for (size_t i = 0; i < 4; i++) {
        ck_assert_str_eq(wk_state_name(state, i), names[i]);
        ck_assert_int_eq(wk_state_kind_of(state, i), kinds[i]);
    }
    ck_assert(wk_state_contains(state, "ab") && !wk_state_contains(state, "a"));
    ck_assert_ptr_null(wk_state_name(state, 4));
    assert_error(WK_ERROR_INDEX, "state_name");
    wk_state_free(state);
}

TEST(getters_see_live_values_and_take_numbers_for_tensors) {
    int64_t step = 7;
    wk_state *state = wk_state_new();
    wk_state_add_int(state, NULL, "step", &step);
    wk_state_add_tensor(state, NULL, "one", F32(3));
    wk_state_add_tensor(state, NULL, "half", F64(0.5));
    wk_state_add_tensor(state, NULL, "two", F32(1, 2));
    wk_state_add_text(state, NULL, "note", "hello");
    step = INT64_MAX;
    int64_t whole = 0;
    double real = 0;
    ck_assert(!wk_state_get_int(state, "step", &whole) && whole == INT64_MAX);
    ck_assert(!wk_state_get_int(state, "one", &whole) && whole == 3);
    ck_assert(!wk_state_get_double(state, "half", &real) && real == 0.5);
    ck_assert_int_eq(wk_dim(wk_state_get_tensor(state, "step")), 0);
    ck_assert_str_eq(wk_state_get_text(state, "note"), "hello");

    wk_state_get_int(state, "half", &whole);
    assert_error(WK_ERROR_DTYPE, "'half'", "whole number");
    wk_state_get_double(state, "two", &real);
    assert_error(WK_ERROR_SHAPE, "'two'", "single number");
    wk_state_get_tensor(state, "note");
    assert_error(WK_ERROR_DTYPE, "'note' is a text");
    wk_state_get_text(state, "step");
    assert_error(WK_ERROR_DTYPE, "'step' is not a text");
    wk_state_get_text(state, "absent");
    assert_error(WK_ERROR_NOT_FOUND, "'absent'");
    wk_state_free(state);
}

TEST(a_repeated_name_or_a_null_is_refused_and_adds_nothing) {
    int64_t step = 0;
    wk_state *state = wk_state_new();
    wk_state_add_int(state, "a/", "b", &step);
    wk_state_add_int(state, "a", "/b", &step);
    assert_error(WK_ERROR_ARGUMENT, "state_add_int", "'a/b'", "already");
    wk_state_add_tensor(state, NULL, "t", NULL);
    assert_error(WK_ERROR_ARGUMENT, "'t'", "NULL");
    wk_state_add_double(state, NULL, "d", NULL);
    assert_error(WK_ERROR_ARGUMENT, "'d'", "NULL");
    wk_state_add_text(state, NULL, NULL, "");
    assert_error(WK_ERROR_ARGUMENT, "name is NULL");
    wk_state_add_text(NULL, NULL, "t", "");
    assert_error(WK_ERROR_ARGUMENT, "state is NULL");
    wk_state_set_range(state, "a/", "b", 1, 0);
    assert_error(WK_ERROR_ARGUMENT, "range");
    wk_error_set(WK_ERROR_USER, "pending");
    wk_state_add_int(state, NULL, "c", &step);
    assert_error(WK_ERROR_USER, "pending");
    ck_assert_uint_eq(wk_state_len(state), 1);
    wk_state_free(state);
}

TEST(a_state_keeps_its_tensors_alive_and_finds_each_of_many) {
    enum { COUNT = 1000 };
    wk_state *state = wk_state_new();
    char name[16];
    for (int i = 0; i < COUNT; i++) {
        wk_scope scope = wk_scope_begin();
        snprintf(name, sizeof name, "%d", i);
        wk_state_add_tensor(state, "t", name, F32(i));
        wk_scope_end(scope, NULL);
    }
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "t%d", i);
        assert_values(wk_state_get_tensor(state, name), i);
    }
    wk_state_free(state);
}
