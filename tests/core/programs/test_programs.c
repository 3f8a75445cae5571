/* The law of views and writes, on random programs. `random_programs run SEED 1` runs a failing one again. */
#include "tests/core/programs/program.h"
#include "tests/support/test.h"

TEST(random_programs_give_the_values_and_gradients_of_pure_updates) {
    tally counts = run_programs(1, 10000, stderr, NULL);
    print_tally(&counts, stdout);
    fflush(stdout);
    ck_assert_uint_eq(counts.failures, 0);

    /* Refusing is no way to pass, and neither is a generator that has stopped making the hard cases. */
    ck_assert_uint_gt(counts.with_gradient, counts.programs * 75 / 100);
    ck_assert_uint_gt(counts.through_write, counts.programs * 50 / 100);
    ck_assert_uint_gt(counts.through_view_write, counts.programs * 20 / 100);
    ck_assert_uint_gt(counts.second_order, counts.programs * 10 / 100);
    ck_assert_uint_gt(counts.refusals[REFUSED_MEMORY], 0);
    for (int refused = 0; refused <= REFUSED_OVERWRITTEN; refused++) {
        ck_assert_uint_gt(counts.refusals[refused], 0);
    }
}
