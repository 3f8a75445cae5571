/* The prefix that a refused load suggests. */
#include <string.h>

#include "tests/support/test.h"

enum { MOST_NAMES = 5 };

static const struct {
    const char *here[MOST_NAMES], *there[MOST_NAMES];
    const char *prefix, *rename; /* NULL where none would help */
} CASES[] = {
    {{"model/a", "model/b"}, {"ema/a", "loop/step", "model/a", "model/b"}, "model/", "model/"},
    {{"a", "b"}, {"ema/a", "loop/step", "model/a", "model/b"}, "model/", ""},
    {{"model/a", "model/b"}, {"a", "b"}, "", "model/"},
    {{"a", "b"}, {"module.a", "module.b"}, "module.", ""},
    {{"model/a", "model/b"}, {"loop/step", "model/a"}, NULL, NULL},
    {{"model/a"}, {"loop/step", "model/a", "model/b"}, NULL, NULL},
    {{"loop/step", "model/a"}, {"ema/a", "loop/step", "model/a"}, NULL, NULL},
    {{"a"}, {NULL}, NULL, NULL},
    {{NULL}, {"a"}, NULL, NULL},
};

static wk_state *state_of(const char *const *names, wk_ints shape) {
    wk_state *state = wk_state_new();
    for (; *names; names++) {
        wk_state_add_tensor(state, NULL, *names, wk_zeros(shape, WK_F32, WK_CPU));
    }
    return state;
}

TEST_EACH(a_refused_load_suggests_a_prefix_only_if_that_makes_it_work, COUNT_OF(CASES)) {
    wk_state *self = state_of(CASES[_i].here, WK_INTS(2));
    wk_state *source = state_of(CASES[_i].there, WK_INTS(2));
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = CASES[_i].prefix;
    options.rename = CASES[_i].rename;
    wk_state_copy_(self, source, NULL);
    if (options.prefix) {
        char advice[64];
        snprintf(advice, sizeof advice, "prefix = \"%s\" and rename = \"%s\"", options.prefix, options.rename);
        assert_error(WK_ERROR_MISMATCH, advice);
        ck_assert_int_eq(wk_state_copy_(self, source, &options), WK_OK);
    } else {
        ck_assert_ptr_null(strstr(wk_error_message(), "prefix"));
        assert_error(WK_ERROR_MISMATCH, "does not fit");
    }
    wk_state_free(source);
    wk_state_free(self);
}

TEST(names_that_fit_already_get_no_advice) {
    wk_state *self = state_of(CASES[0].here, WK_INTS(2));
    wk_state *source = state_of(CASES[0].here, WK_INTS(3));
    wk_state_copy_(self, source, NULL);
    ck_assert_ptr_null(strstr(wk_error_message(), "prefix"));
    assert_error(WK_ERROR_MISMATCH, "misshapen");
    wk_state_free(source);
    wk_state_free(self);
}
