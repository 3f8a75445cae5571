/* Loading one state from another: the rules that loads from files share. */
#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"

static wk_state *self, *source;

static void begin(void) {
    self = wk_state_new();
    source = wk_state_new();
}

static void end(void) {
    wk_state_free(self);
    wk_state_free(source);
}

/* Adds `to` to the destination and `from` to the source; either may be NULL. Returns `to`. */
static wk_tensor *add_pair(const char *name, wk_tensor *to, wk_tensor *from) {
    if (to) {
        wk_state_add_tensor(self, NULL, name, to);
    }
    if (from) {
        wk_state_add_tensor(source, NULL, name, from);
    }
    return to;
}

TEST(a_copy_writes_every_kind_of_entry_by_name) {
    begin();
    int64_t steps[2] = {0, INT64_MAX - 1};
    double rate = 0;
    wk_tensor *weight = add_pair("weight", LEAF(0, 0), F32(1.5, 2));
    wk_state_add_int(self, NULL, "step", &steps[0]);
    wk_state_add_double(self, NULL, "rate", &rate);
    wk_state_add_text(self, NULL, "note", "");
    wk_state_add_text(source, NULL, "note", "a longer text");
    add_pair("rate", NULL, F32(0.25));
    wk_state_add_int(source, NULL, "step", &steps[1]);
    wk_state_copy_(self, source, NULL);
    assert_values(weight, 1.5, 2);
    ck_assert(wk_is_leaf(weight) && wk_requires_grad(weight));
    ck_assert(steps[0] == INT64_MAX - 1 && rate == 0.25);
    ck_assert_str_eq(wk_state_get_text(self, "note"), "a longer text");
    end();
}

TEST(a_copy_into_a_saved_tensor_fails_the_backward_and_is_named) {
    begin();
    wk_tensor *weight = add_pair("weight", LEAF(1, 2), F64(3, 4));
    wk_tensor *loss = wk_mul(wk_select(weight, 0, 0), wk_select(weight, 0, 1));
    wk_state_copy_(self, source, NULL);
    wk_backward(loss);
    assert_error(WK_ERROR_VERSION, "mul", "state_copy_");
    end();
}

TEST(a_refused_copy_lists_every_misfit_and_changes_nothing) {
    enum { MANY = 300 };
    begin();
    wk_tensor *fits = add_pair("fits", F32(1), F32(9));
    add_pair("extra", NULL, F32(1));
    add_pair("shape", F32(1, 2), F32(1, 2, 3));
    add_pair("kind", F32(1), NULL);
    wk_state_add_text(source, NULL, "kind", "text");
    for (int i = 0; i < MANY; i++) {
        char name[32];
        snprintf(name, sizeof name, "layer.%03d.weight", i);
        add_pair(name, F32(1), NULL);
    }
    uint64_t version = wk_version(fits);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'extra' is unexpected", "'shape' is misshapen: [3] in the source, but [2] here",
                 "'kind' is misshapen: a text", "'layer.000.weight' is missing", "'layer.299.weight' is missing");
    assert_values(fits, 1);
    ck_assert_uint_eq(wk_version(fits), version);
    end();
}

static void note_skip(const char *name, wk_skip_reason reason, const char *message, void *notes) {
    ck_assert_ptr_nonnull(strstr(message, name));
    sprintf(strchr(notes, '\0'), "%s:%d ", name, (int)reason);
}

TEST(a_loose_copy_takes_what_fits_and_reports_the_rest) {
    begin();
    char notes[128] = "";
    wk_tensor *trunk = add_pair("trunk", F32(0), F32(5));
    wk_tensor *head = add_pair("head", F32(1, 2), F32(7, 8, 9));
    add_pair("new", F32(0), NULL);
    add_pair("old", NULL, F32(0));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.loose = true;
    options.on_skip = note_skip;
    options.user = notes;
    wk_state_copy_(self, source, &options);
    assert_values(trunk, 5);
    assert_values(head, 1, 2);
    ck_assert_str_eq(notes, "head:2 old:1 new:0 ");
    end();
}

TEST(a_prefix_selects_and_a_rename_moves) {
    begin();
    wk_tensor *moved = add_pair("student/w", F32(0), NULL);
    wk_tensor *other = add_pair("optimizer/m", F32(1), F32(2));
    wk_tensor *kept = add_pair("model/w", F32(0), F32(5));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = "model/";
    options.rename = "student/";
    wk_state_copy_(self, source, &options);
    assert_values(moved, 5);
    assert_values(kept, 0);
    options.rename = NULL;
    wk_state_copy_(self, source, &options);
    assert_values(kept, 5);
    assert_values(other, 1);
    end();
}

TEST(a_load_that_would_take_nothing_is_an_error) {
    begin();
    add_pair("model/w", F32(0), NULL);
    add_pair("w", NULL, F32(1));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.loose = true;
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_MISMATCH, "no name in common");
    options.loose = false;
    options.prefix = "modle/";
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_MISMATCH, "'modle/'");
    end();
}

TEST_EACH(a_setting_that_differs_is_reported_with_both_values, 2) {
    begin();
    wk_tensor *weight = add_pair("w", F32(0), F32(1));
    wk_state_require_int(self, "data/", "batch_size", 128, "resume with the old one");
    wk_state_require_int(source, "data/", "batch_size", 64, NULL);
    wk_state_require_double(self, NULL, "split", 0.2, NULL);
    wk_state_require_double(source, NULL, "split", 0.1, NULL);
    wk_state_require_text(self, NULL, "kind", "adam", NULL);
    wk_state_require_text(source, NULL, "kind", "sgd", NULL);
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.loose = _i;
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_MISMATCH, "'data/batch_size' is 64 in the source, but 128 here: resume with the old one",
                 "'split' is 0.1 in the source, but 0.2 here", "'kind' is \"sgd\" in the source, but \"adam\" here");
    assert_values(weight, 0);
    ck_assert_int_eq(wk_state_copy_(self, self, NULL), WK_OK);
    end();
}

static const double outside[] = {-1, 11, NAN};

TEST_EACH(a_number_outside_its_range_is_refused_before_any_write, COUNT_OF(outside)) {
    begin();
    double given = outside[_i];
    wk_tensor *first = add_pair("a", F32(0), F32(1));
    wk_tensor *position = add_pair("position", TENSOR(WK_F64, WK_NO_DIMS, 3), NULL);
    wk_state_add_double(source, NULL, "position", &given);
    wk_state_set_range(self, NULL, "position", 0, 10);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'position'", "[0, 10]");
    assert_values(first, 0);
    given = 10;
    wk_state_copy_(self, source, NULL);
    assert_values(position, 10);
    end();
}

static const struct {
    wk_dtype dtype;
    double held, lost;
} limits[] = {
    {WK_I64, -0x1p63, 0x1p63}, {WK_I64, 2, 2.5},         {WK_I64, 0, NAN},           {WK_U8, 255, 256}, {WK_U8, 0, -1},
    {WK_BOOL, 1, 2},           {WK_F32, INFINITY, 1e39}, {WK_BF16, 0x1p127, -3.4e38}};

TEST_EACH(a_value_that_the_destination_cannot_hold_is_refused, COUNT_OF(limits)) {
    begin();
    wk_tensor *from = F64(1, limits[_i].lost);
    wk_tensor *to = add_pair("t", wk_zeros(WK_INTS(2), limits[_i].dtype, WK_CPU), from);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'t' holds", wk_dtype_name(limits[_i].dtype));
    assert_values(to, 0, 0);
    wk_copy_(from, F64(1, limits[_i].held));
    wk_state_copy_(self, source, NULL);
    assert_values(to, 1, limits[_i].held);
    end();
}

TEST(tied_names_need_equal_values_and_one_is_enough) {
    begin();
    wk_tensor *tied = add_pair("embedding", F32(0, 0), NULL);
    add_pair("head", tied, F32(2, 3));
    wk_state_copy_(self, source, NULL);
    assert_values(tied, 2, 3);
    wk_tensor *other = F64(3, 2);
    add_pair("embedding", NULL, other);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'embedding' and 'head' are tied", "conflict");
    wk_copy_(other, F64(2, 3));
    ck_assert_int_eq(wk_state_copy_(self, source, NULL), WK_OK);
    end();
}

TEST(views_that_overlap_in_part_must_agree_where_they_do) {
    begin();
    wk_tensor *base = wk_zeros(WK_INTS(2, 2), WK_F32, WK_CPU);
    wk_tensor *corner = F32(9);
    add_pair("left", wk_select(base, 1, 0), F32(1, 3));
    add_pair("right", wk_select(base, 1, 1), F32(2, 4));
    add_pair("transposed", wk_transpose(base, 0, 1), TENSOR(WK_F32, WK_INTS(2, 2), 1, 3, 2, 4));
    add_pair("corner", wk_slice(wk_select(base, 0, 1), 0, 1, 2, 1), corner);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'right' and 'corner' are tied", "'transposed' and 'corner' are tied");
    assert_values(base, 0, 0, 0, 0);
    wk_fill_(corner, 4);
    wk_state_copy_(self, source, NULL);
    assert_values(base, 1, 2, 3, 4);
    end();
}

TEST(a_destination_that_overlaps_itself_is_refused) {
    begin();
    wk_tensor *first = add_pair("a", F32(0), F32(1));
    add_pair("b", wk_expand(F32(0), WK_INTS(2)), F32(1, 2));
    ck_assert_int_eq(wk_state_copy_(self, source, NULL), WK_ERROR_IN_PLACE);
    wk_error_clear();
    assert_values(first, 0);
    end();
}

TEST(a_source_that_the_copy_overwrites_is_read_first_and_a_shared_part_is_left_alone) {
    begin();
    wk_tensor *a = F32(1, 2);
    wk_tensor *b = F32(3, 4);
    wk_tensor *shared = F32(5);
    add_pair("a", a, b);
    add_pair("b", b, a);
    add_pair("shared", shared, shared);
    uint64_t version = wk_version(shared);
    wk_state_copy_(self, source, NULL);
    assert_values(a, 3, 4);
    assert_values(b, 1, 2);
    ck_assert_uint_eq(wk_version(shared), version);
    end();
}

static void count_call(void *count) {
    ++*(int *)count;
}

TEST(only_owners_that_were_written_hear_of_a_load) {
    begin();
    int calls[2] = {0, 0};
    add_pair("data/position", I64(0), I64(1));
    add_pair("model/w", F32(0), F32(1, 2));
    wk_state_on_load(self, "data/", count_call, &calls[0]);
    wk_state_on_load(self, "model/", count_call, &calls[1]);
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "misshapen");
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = "data/";
    wk_state_copy_(self, source, &options);
    ck_assert(calls[0] == 1 && calls[1] == 0);
    end();
}

TEST(a_copy_refuses_while_an_error_is_pending) {
    begin();
    wk_tensor *weight = add_pair("w", F32(0), F32(1));
    wk_error_set(WK_ERROR_USER, "pending");
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_USER, "pending");
    assert_values(weight, 0);
    end();
}

static void build_and_copy(void *tensors) {
    wk_tensor *const *t = tensors;
    int calls = 0;
    begin();
    add_pair("a", t[0], t[1]);
    add_pair("b", t[1], t[0]);
    add_pair("tie", t[1], wk_clone(t[0]));
    add_pair("part", wk_slice(t[0], 0, 0, 1, 1), wk_slice(t[1], 0, 0, 1, 1));
    wk_state_add_text(self, NULL, "note", "old");
    wk_state_add_text(source, NULL, "note", "new");
    wk_state_require_int(self, NULL, "n", 1, "advice");
    wk_state_require_int(source, NULL, "n", 1, "advice");
    wk_state_set_range(self, NULL, "n", 0, 1);
    wk_state_on_load(self, NULL, count_call, &calls);
    float before = *(float *)wk_data_ptr(t[0]);
    uint64_t version = wk_version(t[0]);
    if (wk_state_copy_(self, source, NULL)) {
        ck_assert(calls == 0 && wk_version(t[0]) == version && *(float *)wk_data_ptr(t[0]) == before);
    }
    end();
}

TEST(a_copy_is_all_or_nothing_whichever_allocation_fails) {
    wk_tensor *tensors[] = {F32(1, 2), F32(3, 4)};
    ck_assert_int_gt(test_fail_each_allocation(build_and_copy, tensors), 30);
    assert_values(tensors[0], 3, 4);
}

TEST(patterns_transpose_and_ignore_while_the_rest_stays_strict) {
    begin();
    wk_tensor *wide = add_pair("h.0.fc.weight", wk_zeros(WK_INTS(2, 3), WK_F32, WK_CPU),
                               TENSOR(WK_F32, WK_INTS(3, 2), 1, 2, 3, 4, 5, 6));
    wk_tensor *square =
        add_pair("h.0.proj.weight", wk_zeros(WK_INTS(2, 2), WK_F32, WK_CPU), TENSOR(WK_F64, WK_INTS(2, 2), 1, 2, 3, 4));
    wk_tensor *bias = add_pair("h.0.fc.bias", F32(0, 0), F32(7, 8));
    wk_tensor *head = add_pair("head", F32(9), F32(1, 2));
    add_pair("h.0.mask", NULL, F32(1));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.ignore = WK_STRINGS("h.*.mask", NULL);
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_ARGUMENT, "pattern 1 of `ignore` is NULL");
    options.ignore = WK_STRINGS("h.*.mask", "head");
    options.transpose = WK_STRINGS("*.fc.*", "*.porj.weight");
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_NOT_FOUND, "*.porj.weight");
    assert_values(bias, 0, 0);

    options.transpose = WK_STRINGS("*.fc.*", "*.weight");
    wk_state_copy_(self, source, &options);
    assert_values(wide, 1, 3, 5, 2, 4, 6);
    assert_values(square, 1, 3, 2, 4);
    assert_values(bias, 7, 8);
    assert_values(head, 9);
    add_pair("h.1.fc.bias", F32(0), NULL);
    wk_state_copy_(self, source, &options);
    assert_error(WK_ERROR_MISMATCH, "'h.1.fc.bias' is missing");
    end();
}

TEST_EACH(tied_names_agree_after_one_of_them_is_transposed, 2) {
    begin();
    wk_tensor *tied = wk_zeros(WK_INTS(2, 2), WK_F32, WK_CPU);
    wk_tensor *values = TENSOR(WK_F32, WK_INTS(2, 2), 1, 2, 3, 4);
    add_pair("a", tied, values);
    add_pair("b", tied, _i ? values : TENSOR(WK_F32, WK_INTS(2, 2), 1, 3, 2, 4));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.transpose = WK_STRINGS("b");
    wk_state_copy_(self, source, &options);
    if (_i) {
        assert_error(WK_ERROR_MISMATCH, "conflict");
    } else {
        assert_equal(tied, values);
    }
    end();
}

TEST(an_optional_entry_may_be_missing_but_not_misshapen) {
    begin();
    wk_tensor *extra = add_pair("extra", F32(5), NULL);
    wk_tensor *weight = add_pair("weight", F32(0), F32(1));
    wk_state_set_optional(self, "ex", "tra");
    wk_state_copy_(self, source, NULL);
    assert_values(wk_cat(WK_TENSORS(extra, weight), 0), 5, 1);
    add_pair("extra", NULL, F32(1, 2));
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'extra' is misshapen");
    wk_state_set_optional(self, NULL, "other");
    assert_error(WK_ERROR_NOT_FOUND, "'other'");
    end();
}

static void bind_counter(wk_state *state, const char *prefix, const char *name, void *counter) {
    if (strcmp(name, "counter") == 0) {
        wk_state_add_int(state, prefix, name, counter);
    }
}

TEST(an_owner_can_bind_what_only_the_source_has) {
    begin();
    int64_t counter = 0;
    wk_state_on_unexpected(self, "lazy/", bind_counter, &counter);
    add_pair("lazy/counter", NULL, I64(4));
    wk_state_copy_(self, source, NULL);
    ck_assert_int_eq(counter, 4);
    add_pair("lazy/other", NULL, I64(4));
    wk_state_copy_(self, source, NULL);
    assert_error(WK_ERROR_MISMATCH, "'lazy/other' is unexpected");
    end();
}
