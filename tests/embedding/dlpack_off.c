/* DLPack's calls in a build without its header. */
#include "tests/support/test.h"

TEST(each_call_names_the_switch) {
    ck_assert_ptr_null(wk_to_dlpack(F32(1)));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_DLPACK");
    ck_assert_ptr_null(wk_to_dlpack_versioned(F32(1)));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_DLPACK");
    ck_assert_ptr_null(wk_from_dlpack(NULL));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_DLPACK");
    ck_assert_ptr_null(wk_from_dlpack_versioned(NULL));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_WITH_DLPACK");
}
