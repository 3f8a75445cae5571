/* Each format either works or names the switch that it was built without. */
#include "tests/train/checkpoint/files.h"

static const struct {
    const char *name, *option;
    bool is_on;
} formats[] = {{"version-1.h5", "WICK_WITH_HDF5", WICK_WITH_HDF5},
               {"version-1.safetensors", "WICK_WITH_JANSSON", WICK_WITH_JANSSON}};

TEST_EACH(a_format_works_or_names_its_switch, COUNT_OF(formats)) {
    char fixture[4096];
    snprintf(fixture, sizeof fixture, "%s/tests/train/checkpoint/fixtures/%s", WICK_SOURCE_DIR, formats[_i].name);
    save_sample(formats[_i].name, 1, NULL);
    if (formats[_i].is_on) {
        ck_assert_int_eq(seed_in(formats[_i].name), 1);
        return;
    }
    assert_error(WK_ERROR_UNSUPPORTED, formats[_i].option);
    ck_assert_str_eq(folder_listing("."), "");
    ck_assert_ptr_null(wk_checkpoint_open(fixture, NULL));
    assert_error(WK_ERROR_UNSUPPORTED, formats[_i].option);
}
