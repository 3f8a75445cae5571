/* The whole default run of wick-classify. */
#include "tests/examples/program.h"

TEST(the_default_run_reaches_its_accuracy) {
    ck_assert_double_ge(accuracy_of(run("wick-classify")), 0.890);
}
