/* The files in fixtures/ are in format version 1. They never change, and every later release must read them. */
#include <limits.h>

#include "tests/train/checkpoint/files.h"

TEST_EACH(the_version_1_fixture_opens, FORMAT_COUNT) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/train/checkpoint/fixtures/version-1%s", WICK_SOURCE_DIR,
             format_extension(_i));
    wk_checkpoint *file = wk_checkpoint_open(path, NULL);
    wk_checkpoint_verify(file);
    assert_ok();
    ck_assert_int_eq(wk_checkpoint_version(file), 1);
    ck_assert_uint_eq(wk_checkpoint_len(file), 9);
    wk_checkpoint_close(file);

    wk_state *state = wk_checkpoint_read(path, NULL);
    const struct {
        const char *name;
        wk_tensor *value;
    } expected[] = {
        {"model/0.weight", TENSOR(WK_F32, WK_INTS(2, 3), 1, -2, 3.5, 0, 0.25, -6)},
        {"model/1.num_batches_tracked", TENSOR(WK_I64, WK_NO_DIMS, 12)},
        {"model/half", TENSOR(WK_BF16, WK_INTS(2), 1.5, -256)},
        {"model/mask", TENSOR(WK_BOOL, WK_INTS(3), 1, 0, 1)},
        {"model/none", wk_empty(WK_INTS(0, 3), WK_F64, WK_CPU)},
        {"user/bytes", TENSOR(WK_U8, WK_INTS(3), 0, 7, 255)},
        {"user/rate", TENSOR(WK_F64, WK_NO_DIMS, 0.003)},
        {"user/step", TENSOR(WK_I64, WK_NO_DIMS, 120)},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        wk_tensor *found = wk_state_get_tensor(state, expected[i].name);
        assert_equal(found, expected[i].value);
        ck_assert_int_eq(wk_dtype_of(found), wk_dtype_of(expected[i].value));
    }
    ck_assert_str_eq(wk_state_get_text(state, "user/classes"), "größe\nshoe");
    wk_state_free(state);
}
