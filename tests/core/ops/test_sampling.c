/* What the distribution of single values, which the table checks, cannot show of the random ops. */
#include "tests/support/test.h"

enum { DRAWS = 20000 };

/* Within five standard deviations of its expected count. */
static void assert_frequency(int count, double chance) {
    ck_assert_double_le(fabs(count - DRAWS * chance), 5 * sqrt(DRAWS * chance * (1 - chance)));
}

TEST(randperm_gives_every_order_equally_often_and_nothing_else) {
    int counts[27] = {0};
    for (int i = 0; i < DRAWS; i++) {
        int64_t order[3];
        ck_assert_int_eq(wk_to_array(wk_randperm(3, WK_CPU, NULL), order, 3, WK_I64), WK_OK);
        counts[order[0] * 9 + order[1] * 3 + order[2]]++;
    }
    for (int i = 0; i < 27; i++) {
        int a = i / 9, b = i / 3 % 3, c = i % 3;
        assert_frequency(counts[i], a != b && b != c && a != c ? 1.0 / 6 : 0);
    }
}

TEST_EACH(multinomial_draws_pairs_by_their_weights_with_and_without_replacement, 2) {
    static const double chances[4] = {0.1, 0, 0.6, 0.3};
    static int64_t pairs[DRAWS][2];
    wk_tensor *weights = wk_expand(F32(1, 0, 6, 3), WK_INTS(DRAWS, 4));
    ck_assert_int_eq(wk_to_array(wk_multinomial(weights, 2, _i, NULL), pairs, (size_t)DRAWS * 2, WK_I64), WK_OK);
    int counts[4][4] = {{0}};
    for (int i = 0; i < DRAWS; i++) {
        counts[pairs[i][0]][pairs[i][1]]++;
    }
    for (int a = 0; a < 4; a++) {
        for (int b = 0; b < 4; b++) {
            double second = _i ? chances[b] : a == b ? 0 : chances[b] / (1 - chances[a]);
            assert_frequency(counts[a][b], chances[a] * second);
        }
    }
}

/* bfloat16 is coarse enough that a value rounded to nearest would often be `high`. */
TEST_EACH(uniform_values_stay_below_high_in_each_dtype, WK_BF16 + 1) {
    wk_tensor *t = wk_uniform_(wk_empty(WK_INTS(DRAWS), _i, WK_CPU), 1024, 1040, NULL);
    ck_assert_double_ge(wk_item(wk_min(t)), 1024);
    ck_assert_double_lt(wk_item(wk_max(t)), 1040);
    ck_assert_double_lt(wk_item(wk_max(wk_rand(WK_INTS(DRAWS), _i, WK_CPU, NULL))), 1);
}
