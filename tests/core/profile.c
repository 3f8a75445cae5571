/* The profiler. No time is judged. */
#include <stdlib.h>
#include <string.h>

#include "tests/core/helpers.h"

typedef struct {
    double calls, ms, share, microseconds, made, in_use;
} row;

/* All zero if the table has no such row. */
static row row_of(const char *name) {
    char table[8192] = "";
    FILE *stream = fmemopen(table, sizeof table - 1, "w");
    ck_assert_int_eq(wk_profile_print(stream), WK_OK);
    fclose(stream);
    char start[64];
    snprintf(start, sizeof start, "\n%s ", name);
    char *next = strstr(table, start);
    row found = {0};
    if (next) {
        next += strlen(start);
        double *const fields[] = {&found.calls,        &found.ms,   &found.share,
                                  &found.microseconds, &found.made, &found.in_use};
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            *fields[i] = strtod(next, &next);
            next += *next == '%';
        }
    }
    return found;
}

static wk_tensor *mebibyte(void) {
    return wk_ones(WK_INTS(512, 512), WK_F32, WK_CPU);
}

TEST(the_profile_counts_calls_and_bytes_by_op_and_direction) {
    wk_tensor *x = wk_requires_grad_(mebibyte(), true);
    ck_assert(!wk_set_profiling(true));
    wk_exp(wk_exp(x));
    wk_backward(wk_sum(wk_tanh_(wk_clone(wk_exp(x)))));
    ck_assert(wk_set_profiling(false));
    wk_exp(x);
    ck_assert_double_eq(row_of("exp").calls, 3);
    ck_assert_double_eq(row_of("exp").made, 3);
    ck_assert_double_ge(row_of("exp").in_use, 4);
    ck_assert_double_eq(row_of("tanh_").calls, 1);
    ck_assert_double_eq(row_of("tanh_").made, 0);
    ck_assert_double_eq(row_of("exp_backward").calls, 1);
    ck_assert_double_eq(row_of("backward").calls, 1);
    ck_assert_double_eq(row_of("total").share, 100);
    ck_assert_double_eq(row_of("ones").calls, 0);
}

TEST(a_composed_op_is_one_row_and_a_reset_forgets_it) {
    wk_tensor *x = mebibyte();
    wk_set_profiling(true);
    wk_tril(x, 0);
    ck_assert_double_eq(row_of("tril").calls, 1);
    ck_assert_double_eq(row_of("total").calls, 1);
    wk_profile_reset();
    ck_assert_double_eq(row_of("total").calls, 0);
}

TEST(an_op_that_reads_options_first_counts_once) {
    wk_tensor *logits = F32(1, 2);
    wk_tensor *target = wk_select(I64(1), 0, 0);
    wk_set_profiling(true);
    for (int i = 0; i < 3; i++) {
        wk_cross_entropy(logits, target, NULL);
        wk_mse_loss(logits, logits, NULL);
        wk_max_pool1d(wk_unsqueeze(logits, 0), WK_INTS(2), NULL);
    }
    ck_assert_double_eq(row_of("cross_entropy").calls, 3);
    ck_assert_double_eq(row_of("mse_loss").calls, 3);
    ck_assert_double_eq(row_of("max_pool1d").calls, 3);
}

TEST(a_profile_that_cannot_be_written_is_an_error) {
    wk_profile_print(NULL);
    assert_error(WK_ERROR_ARGUMENT, "NULL");
    FILE *full = fopen("/dev/full", "w");
    wk_profile_print(full);
    fclose(full);
    assert_error(WK_ERROR_IO, "No space");
}
