/* What holds for every kind of optimizer: clipping inside the step, skipping, resuming, moving and failing. */
#include "tests/optim/helpers.h"

/* Two optimizers of one kind on equal parameters. */
typedef struct {
    wk_tensors p[2];
    wk_optimizer *optimizer[2];
} twins;

static twins twins_of(int kind) {
    twins t;
    for (int i = 0; i < 2; i++) {
        t.p[i] = assorted_parameters(WK_CPU);
        t.optimizer[i] = full_optimizer(kind, t.p[i]);
    }
    return t;
}

static void step_one(const twins *t, int which, int step) {
    set_wavy_grads(t->p[which], step);
    wk_optimizer_step(t->optimizer[which]);
}

static void assert_same_and_free(const twins *t) {
    assert_optimizers_agree(t->optimizer[0], t->optimizer[1], 0, 0);
    wk_optimizer_free(t->optimizer[0]);
    wk_optimizer_free(t->optimizer[1]);
}

TEST_EACH(clipping_inside_the_step_gives_the_same_bits_and_leaves_the_gradients, KINDS) {
    const double cases[][2] = {{1, 2}, {1e3, 2}, {0.3, INFINITY}, {INFINITY, 2}, {20, 1}, {0.7, 3}};
    twins t = twins_of(_i);
    for (int step = 0; step < (int)COUNT_OF(cases); step++) {
        wk_clip_options options = WK_CLIP_DEFAULTS;
        options.norm_type = cases[step][1];
        set_wavy_grads(t.p[0], step);
        set_wavy_grads(t.p[1], step);
        wk_tensor *grad = wk_clone(wk_grad(t.p[0].v[0]));
        wk_tensor *norm = wk_optimizer_clip_and_step(t.optimizer[0], cases[step][0], &options);
        assert_equal(wk_grad(t.p[0].v[0]), grad);
        assert_equal(norm, wk_clip_grad_norm_(t.p[1], cases[step][0], &options));
        wk_optimizer_step(t.optimizer[1]);
    }
    assert_values(wk_optimizer_skipped_steps(t.optimizer[0]), 0);
    assert_same_and_free(&t);
}

TEST_EACH(a_step_whose_norm_is_not_finite_is_skipped_and_counted, KINDS) {
    twins t = twins_of(_i);
    for (int step = 0; step < 2; step++) {
        set_wavy_grads(t.p[0], 7);
        wk_fill_(wk_select(wk_grad(t.p[0].v[5]), 0, 2), step ? NAN : INFINITY);
        assert_values(wk_optimizer_clip_and_step(t.optimizer[0], 1, NULL), step ? NAN : INFINITY);
        wk_clip_options strict = WK_CLIP_DEFAULTS;
        strict.error_if_nonfinite = true;
        ck_assert_ptr_null(wk_optimizer_clip_and_step(t.optimizer[0], 1, &strict));
        assert_error(WK_ERROR_NOT_FINITE, "optimizer_clip_and_step");
        step_one(&t, 0, step);
        step_one(&t, 1, step);
    }
    assert_optimizers_agree(t.optimizer[0], t.optimizer[1], 0, 0);
    assert_values(wk_optimizer_skipped_steps(t.optimizer[0]), 2);
    reload(t.optimizer[1], t.optimizer[0]);
    assert_values(wk_optimizer_skipped_steps(t.optimizer[1]), 2);
    assert_same_and_free(&t);
}

TEST_EACH(an_optimizer_made_with_the_defaults_resumes_one_that_has_more_state, KINDS) {
    twins t = twins_of(_i);
    wk_optimizer_free(t.optimizer[1]);
    t.optimizer[1] = default_optimizer(_i, t.p[1]);
    step_one(&t, 0, 0);
    step_one(&t, 0, 1);
    reload(t.optimizer[1], t.optimizer[0]);
    step_one(&t, 0, 2);
    step_one(&t, 1, 2);
    assert_same_and_free(&t);
}

TEST_EACH(a_step_is_the_same_under_autocast_and_on_any_number_of_threads, KINDS) {
    twins t;
    for (int i = 0; i < 2; i++) {
        wk_tensors p = WK_TENSORS(wk_requires_grad_(wavy(WK_INTS(9, 5000), 0, WK_F32), true),
                                  wk_requires_grad_(by_columns(wavy(WK_INTS(3001, 7), 1, WK_BF16)), true));
        t.optimizer[i] = full_optimizer(_i, p);
        set_wavy_grads(p, 0);
        wk_set_num_threads(1 + 2 * i);
        wk_set_autocast(i ? WK_BF16 : WK_F32);
        wk_optimizer_clip_and_step(t.optimizer[i], 1, NULL);
        ck_assert(wk_is_grad_enabled() && wk_set_autocast(WK_F32) == (i ? WK_BF16 : WK_F32));
    }
    assert_same_and_free(&t);
}

TEST_EACH(state_follows_its_parameters_to_another_dtype, KINDS) {
    twins t = twins_of(_i);
    step_one(&t, 0, 0);
    wk_state *live = state_of(t.optimizer[0]);
    for (size_t k = 0; k < t.p[0].n; k++) {
        wk_set_data(t.p[1].v[k], wk_to_dtype(wk_detach(t.p[1].v[k]), WK_F64));
    }
    reload(t.optimizer[1], t.optimizer[0]);
    for (size_t k = 0; k < t.p[0].n; k++) {
        wk_set_data(t.p[0].v[k], wk_to_dtype(wk_detach(t.p[0].v[k]), WK_F64));
    }
    step_one(&t, 0, 1);
    step_one(&t, 1, 1);
    for (size_t i = 0; i < wk_state_len(live); i++) {
        if (wk_state_kind_of(live, i) == WK_STATE_TENSOR) {
            wk_dtype dtype = wk_dtype_of(wk_state_get_tensor(live, wk_state_name(live, i)));
            ck_assert(dtype == WK_F64 || dtype == WK_I64);
        }
    }
    wk_state_free(live);
    assert_same_and_free(&t);
}

TEST_EACH(a_steady_step_asks_the_system_for_no_memory, KINDS) {
    wk_memory_set_caching(true);
    wk_tensors p = assorted_parameters(WK_CPU);
    wk_optimizer *optimizer = full_optimizer(_i, p);
    set_wavy_grads(p, 0);
    size_t requests[4];
    for (size_t step = 0; step < COUNT_OF(requests); step++) {
        wk_scope scope = wk_scope_begin();
        wk_optimizer_clip_and_step(optimizer, 1, NULL);
        wk_scope_end(scope, NULL);
        requests[step] = wk_memory_stat(WK_CPU, WK_MEMORY_SYSTEM_ALLOCATIONS);
    }
    ck_assert_uint_eq(requests[3], requests[1]);
    wk_optimizer_free(optimizer);
}

/* A second group makes sure that the first is not written before all has been prepared. */
static void step_with_little_memory(void *kind) {
    wk_tensor *first = wk_requires_grad_(wk_ones(WK_INTS(2, 2), WK_F32, WK_CPU), true);
    wk_tensors p = WK_TENSORS(first, wk_requires_grad_(wk_ones(WK_INTS(3, 2), WK_F32, WK_CPU), true));
    wk_optimizer *optimizer = wk_sgd_new(WK_TENSORS(p.v[0]), NULL);
    optimizer = wk_optimizer_combine(optimizer, full_optimizer(*(int *)kind, WK_TENSORS(p.v[1])));
    const float *element = wk_error() ? NULL : wk_data_ptr(first);
    wk_backward(wk_add(wk_sum(p.v[0]), wk_sum(p.v[1])));
    bool stepped = wk_optimizer_clip_and_step(optimizer, 1, NULL) != NULL;
    ck_assert(!element || (*element != 1) == stepped || *(int *)kind == LION_BY_OPS);
    wk_state_free(state_of(optimizer));
    wk_optimizer_free(optimizer);
}

TEST_EACH(a_step_that_runs_out_of_memory_changes_nothing, KINDS) {
    ck_assert_int_gt(test_fail_each_allocation(step_with_little_memory, &_i), 20);
}
