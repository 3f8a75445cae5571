/* The element-wise kernel at sizes that reach its packs, and with many jobs. */
#include "core/backend/backend.h"
#include "core/tensor/access.h"
#include "tests/cuda/support/helpers.h"

enum { LONG = 2 * 2048 + 5 }; /* whole blocks in every compute type, and a tail */

static wk_tensor *sample(wk_ints shape, wk_dtype dtype) {
    wk_tensor *values = wk_mul(wk_randn(shape, WK_F64, WK_CPU, NULL), wk_scalar(3));
    return wk_to_dtype(dtype == WK_BOOL ? wk_gt(values, wk_scalar(0)) : values, dtype);
}

static wk_tensor *run_formula(wk_tensors in, void *formula) {
    wk_tensor *out = wk_empty_like(in.v[0]);
    wki_map_job job = {
        wki_array_of(out), {wki_array_of(in.v[0]), wki_array_of(in.v[1]), wki_array_of(in.v[2])}, wk_dtype_of(out)};
    wki_backend_for(wk_device_of(out))->map(*(wki_formula *)formula, 2, &job, 1);
    return out;
}

TEST_EACH(every_formula_gives_the_cpus_values_in_packs, 3) {
    wk_dtype dtype = (wk_dtype[]){WK_F32, WK_F64, WK_I64}[_i];
    wk_ints shape = WK_INTS(dtype == WK_F32 ? 1051 : 51);
    wk_tensor *a = sample(shape, dtype), *b = sample(shape, dtype), *c = sample(shape, dtype);
    for (wki_formula formula = 0; formula < (dtype == WK_I64 ? WKI_FORMULA_DIV : WKI_FORMULA_COUNT); formula++) {
        assert_like_cpu(run_formula, WK_TENSORS(a, b, c), &formula, dtype == WK_F32 ? 1e-6 : 1e-14);
    }
}

static wk_tensor *copy(wk_tensors in, void *user) {
    (void)user;
    return wk_copy_(in.v[0], in.v[1]);
}

TEST_EACH(every_conversion_gives_the_cpus_values, 6) {
    wk_tensor *values = sample(WK_INTS(2051), WK_F64);
    wk_tensor *edges = F64(NAN, INFINITY, -INFINITY, 1e19, -1e19, 255.9, 256, -0.0, 1 + 0x1p-8 + 0x1p-40, 0x1p-140);
    wk_copy_(wk_slice(values, 0, 0, wk_numel(edges), 1), edges);
    for (wk_dtype to = WK_F32; to <= WK_BOOL; to++) {
        assert_like_cpu(copy, WK_TENSORS(wk_zeros(wk_shape(values), to, WK_CPU), wk_to_dtype(values, _i)), NULL, 0);
    }
}

static wk_tensor *add_into(wk_tensors in, void *user) {
    (void)user;
    return wk_add_out(in.v[0], in.v[1], in.v[2]);
}

TEST_EACH(any_one_array_may_be_misaligned, 3) {
    wk_dtype dtype = (wk_dtype)_i;
    for (int odd = 0; odd < 3; odd++) {
        wk_tensor *in[3];
        for (int i = 0; i < 3; i++) {
            in[i] = wk_slice(sample(WK_INTS(LONG + 1), dtype), 0, i == odd, LONG + (i == odd), 1);
        }
        assert_like_cpu(add_into, ((wk_tensors){in, 3}), NULL, 0);
    }
}

/* Rows of 68 and 70 elements start on packs' edges or off them, and rows of 66 do not end on one. */
TEST_EACH(rows_broadcast_and_stride_at_any_width, 6) {
    int64_t width = _i % 2 ? 66 : 64, pitch = 66 + 2 * (_i / 2);
    wk_tensor *rows = wk_slice(sample(WK_INTS(5, 8, pitch), WK_F32), 2, 0, width, 1);
    wk_tensor *const others[] = {sample(WK_INTS(width), WK_BF16),
                                 sample(WK_INTS(8, 1), WK_F32),
                                 sample(WK_NO_DIMS, WK_F32),
                                 sample(WK_INTS(5, 1, width), WK_BOOL),
                                 wk_transpose(sample(WK_INTS(8, 5, width), WK_F32), 0, 1),
                                 wk_transpose(sample(WK_INTS(5, width, 8), WK_F32), 1, 2)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_like_cpu(add_into, WK_TENSORS(sample(wk_shape(rows), WK_F32), rows, others[i]), NULL, 0);
        assert_like_cpu(add_into, WK_TENSORS(rows, others[i], sample(wk_shape(rows), WK_F32)), NULL, 0);
    }
}

TEST(a_foreach_op_takes_a_launch_for_each_compute_type_and_never_waits) {
    enum { COUNT = 300 };
    wk_tensor *cpu[COUNT], *gpu[COUNT];
    for (int i = 0; i < COUNT; i++) {
        cpu[i] = sample(WK_INTS(i % 100 == 50 ? LONG : i % 7), (wk_dtype)(i % 4));
        gpu[i] = wk_to_device(cpu[i], GPU);
    }
    wk_tensor *three = wk_scalar_int(3);
    sim_counters start = sim_get_counters();
    wk_foreach_mul_((wk_tensors){cpu, COUNT}, WK_TENSORS(three));
    wk_foreach_mul_((wk_tensors){gpu, COUNT}, WK_TENSORS(three));
    ck_assert_uint_eq(sim_counters_since(start).launches, 3);
    ck_assert_uint_eq(sim_counters_since(start).synchronizations, 0);
    for (int i = 0; i < COUNT; i++) {
        assert_equal(gpu[i], cpu[i]);
    }
}
