/* The dropout loops against the scalar Philox. */
#include "core/cpu/random_loops.h"
#include "tests/core/cpu/arrays.h"

KERNEL_TEST(a_mask_is_philoxs_words_from_any_position) {
    enum { COUNT = 1100 };
    (void)cpu;
    const wki_draw draw = {0x299F31D0A4093822, 0x0370734413198A2E};
    const int64_t firsts[] = {0, 1, 6, 511,
                              (INT64_C(1) << 34) - 301}; /* the last carries into the counter's next word */
    const uint32_t threshold = wki_dropout_threshold(0.3);
    for (size_t f = 0; f < COUNT_OF(firsts); f++) {
        wk_dtype dtype = f % 2 ? WK_F64 : WK_F32;
        wki_array values = random_array(WK_INTS(COUNT), dtype, ROW_MAJOR, -1, 1);
        wki_array expected = zeros(WK_INTS(COUNT));
        for (int64_t i = 0; i < COUNT; i++) {
            uint64_t position = (uint64_t)(firsts[f] + i);
            uint32_t word = wki_philox(draw.seed, draw.offset, position / 4).word[position % 4];
            set(&expected, i, word >= threshold ? 2 * get(&values, i) : 0);
        }
        wki_random_loops_for(dtype)->dropout(values.data, values.data, draw, firsts[f], COUNT, threshold, 2);
        assert_array(&values, &expected, 0);
    }
}
