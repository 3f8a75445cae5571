/* From one seed, each initialiser gives a GPU's tensor the values that it gives the CPU's. */
#include <wick/init.h>

#include "tests/cuda/support/helpers.h"

static const double tolerances[] = {[WK_F32] = 1e-7, [WK_F64] = 1e-14, [WK_BF16] = 0x1p-8};

/* A parameter that is not row-major, and in which an unwritten element shows. */
static wk_tensor *weight(int64_t rows, int64_t columns, wk_dtype dtype) {
    return wk_requires_grad_(wk_detach(wk_transpose(wk_full(WK_INTS(columns, rows), NAN, dtype, WK_CPU), 0, 1)), true);
}

static wk_tensor *fill_each(wk_tensors in, void *user) {
    (void)user;
    wk_init_constant_(in.v[0], 0.3);
    wk_init_zeros_(in.v[1]);
    wk_init_ones_(in.v[2]);
    wk_init_eye_(in.v[3]);
    wk_init_uniform_(in.v[4], -1, 3, NULL);
    wk_init_normal_(in.v[5], 1, 2, NULL);
    wk_init_xavier_uniform_(in.v[6], 2, NULL);
    wk_init_xavier_normal_(in.v[7], 2, NULL);
    wk_init_kaiming_uniform_(in.v[8], NULL);
    wk_init_kaiming_normal_(in.v[9], NULL);
    /* An interval for each kind of proposal. */
    wk_init_trunc_normal_(in.v[10], 0, 1, -2, 2, NULL);
    wk_init_trunc_normal_(in.v[11], 1, 2, 0, 1.5, NULL);
    return wk_detach(wk_init_trunc_normal_(in.v[12], 0, 1, -INFINITY, -5, NULL));
}

TEST_EACH(initialisers_have_the_cpus_bits, WK_BF16 + 1) {
    wk_tensor *weights[13];
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        weights[i] = weight(9, 14, (wk_dtype)_i);
    }
    assert_like_cpu(fill_each, ((wk_tensors){weights, COUNT_OF(weights)}), NULL, 0);
}

static wk_tensor *fill_orthogonal(wk_tensors in, void *user) {
    (void)user;
    wk_init_orthogonal_(in.v[0], 2, NULL);
    return wk_detach(wk_init_orthogonal_(in.v[1], 1, NULL));
}

TEST_EACH(orthogonal_initialisers_are_like_the_cpu_for_wide_and_tall_weights, WK_BF16 + 1) {
    wk_dtype dtype = (wk_dtype)_i;
    assert_like_cpu(fill_orthogonal, WK_TENSORS(weight(5, 12, dtype), weight(11, 3, dtype)), NULL, tolerances[dtype]);
}
