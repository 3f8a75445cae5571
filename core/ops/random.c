/* Random fills, the factories made of them, and sampling. */
#include <inttypes.h>
#include <math.h>

#include "core/ops/op.h"
#include "core/runtime/generator.h"

typedef struct {
    wki_random_args args;
    wk_generator *generator; /* read only during the call */
} fill_attributes;

static wk_status check_integer_range(const wki_random_args *args, wk_dtype dtype) {
    /* The range in which the dtype holds every integer. */
    int64_t most = dtype == WK_BOOL   ? 1
                   : dtype == WK_U8   ? UINT8_MAX
                   : dtype == WK_BF16 ? INT64_C(1) << 8
                   : dtype == WK_F32  ? INT64_C(1) << 24
                   : dtype == WK_F64  ? INT64_C(1) << 53
                                      : INT64_MAX;
    int64_t least = dtype == WK_I64 ? INT64_MIN : wk_dtype_is_floating_point(dtype) ? -most : 0;
    if (args->low >= args->high || args->low < least || args->high - 1 > most) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "the range [%" PRId64 ", %" PRId64 ") is empty, or more than %s holds exactly", args->low,
                        args->high, wk_dtype_name(dtype));
    }
    return WK_OK;
}

static wk_status check_distribution(const wki_random_args *args, const wk_tensor *t) {
    double a = args->a;
    double b = args->b;
    if (args->kind == WKI_RANDOM_INTEGER) {
        return check_integer_range(args, t->dtype);
    }
    if (args->kind == WKI_RANDOM_BERNOULLI) {
        return a >= 0 && a <= 1 ? WK_OK : wki_fail(WK_ERROR_ARGUMENT, "p must be from 0 to 1, not %g", a);
    }
    if (wki_require_floating(t, "the tensor")) {
        return wk_error();
    }
    if (args->kind == WKI_RANDOM_EXPONENTIAL) {
        return a > 0 && isfinite(a) ? WK_OK : wki_fail(WK_ERROR_ARGUMENT, "the rate must be positive, not %g", a);
    }
    if (args->kind == WKI_RANDOM_UNIFORM && !(a <= b && isfinite(b - a))) {
        return wki_fail(WK_ERROR_ARGUMENT, "[%g, %g) is not a finite range", a, b);
    }
    if (args->kind == WKI_RANDOM_NORMAL && !(isfinite(a) && isfinite(b) && b >= 0)) {
        return wki_fail(WK_ERROR_ARGUMENT, "mean %g and std %g must be finite, and std not negative", a, b);
    }
    return wki_check_fits(a, t->dtype) ? wk_error() : wki_check_fits(b, t->dtype);
}

static wk_status plan_fill(wki_call *call) {
    const wk_tensor *self = call->inputs.v[0];
    const fill_attributes *a = call->attributes;
    return check_distribution(&a->args, self) ? wk_error() : wki_result(call, &self->geometry, self->dtype);
}

static wk_status run_fill(const wki_call *call) {
    fill_attributes a = *(const fill_attributes *)call->attributes;
    wki_array out = wki_array_of(call->outputs[0]);
    return wki_next_draw(a.generator, &a.args.draw) ? wk_error() : call->backend->random(&out, &a.args);
}

#define FILL .same_as_out = WKI_IN(0), .plan = plan_fill, .run = run_fill, .gradient = wki_zero_gradient
static const wki_op uniform_op = {"uniform", FILL};
static const wki_op normal_op = {"normal", FILL};
static const wki_op exponential_op = {"exponential", FILL};
static const wki_op bernoulli_op = {"bernoulli", FILL};
static const wki_op random_op = {"random", FILL};

#define DRAW(KIND, generator, ...) WKI_WITH(fill_attributes, {.kind = WKI_RANDOM_##KIND, __VA_ARGS__}, generator)

wk_tensor *wk_uniform_(wk_tensor *self, double low, double high, wk_generator *generator) {
    return WKI_CALL_(uniform_op, DRAW(UNIFORM, generator, .a = low, .b = high), self);
}
wk_tensor *wk_normal_(wk_tensor *self, double mean, double std, wk_generator *generator) {
    return WKI_CALL_(normal_op, DRAW(NORMAL, generator, .a = mean, .b = std), self);
}
wk_tensor *wk_exponential_(wk_tensor *self, double rate, wk_generator *generator) {
    return WKI_CALL_(exponential_op, DRAW(EXPONENTIAL, generator, .a = rate), self);
}
wk_tensor *wk_bernoulli_(wk_tensor *self, double p, wk_generator *generator) {
    return WKI_CALL_(bernoulli_op, DRAW(BERNOULLI, generator, .a = p), self);
}
wk_tensor *wk_random_(wk_tensor *self, int64_t low, int64_t high, wk_generator *generator) {
    return WKI_CALL_(random_op, DRAW(INTEGER, generator, .low = low, .high = high), self);
}

static wk_tensor *make_random(const char *name, wk_ints shape, wk_dtype dtype, wk_device device, wki_random_args args,
                              wk_generator *generator) {
    bool entered = wki_enter(name, NULL);
    wk_tensor *t = wk_empty(shape, dtype, device);
    if (t && check_distribution(&args, t) == WK_OK && wki_next_draw(generator, &args.draw) == WK_OK) {
        wki_array out = wki_array_of(t);
        t->storage->backend->random(&out, &args);
    }
    wki_leave(entered);
    return wk_error() ? NULL : t;
}

wk_tensor *wk_rand(wk_ints shape, wk_dtype dtype, wk_device device, wk_generator *generator) {
    return make_random("rand", shape, dtype, device, (wki_random_args){.kind = WKI_RANDOM_UNIFORM, .b = 1}, generator);
}
wk_tensor *wk_randn(wk_ints shape, wk_dtype dtype, wk_device device, wk_generator *generator) {
    return make_random("randn", shape, dtype, device, (wki_random_args){.kind = WKI_RANDOM_NORMAL, .b = 1}, generator);
}

static wk_tensor *make_random_like(const char *name, const wk_tensor *t, wki_random_args args,
                                   wk_generator *generator) {
    bool entered = wki_enter(name, NULL);
    wk_tensor *result = make_random(name, wk_shape(t), wk_dtype_of(t), wk_device_of(t), args, generator);
    wki_leave(entered);
    return result;
}

wk_tensor *wk_rand_like(const wk_tensor *t, wk_generator *generator) {
    return make_random_like("rand_like", t, (wki_random_args){.kind = WKI_RANDOM_UNIFORM, .b = 1}, generator);
}
wk_tensor *wk_randn_like(const wk_tensor *t, wk_generator *generator) {
    return make_random_like("randn_like", t, (wki_random_args){.kind = WKI_RANDOM_NORMAL, .b = 1}, generator);
}

wk_tensor *wk_randint(int64_t low, int64_t high, wk_ints shape, wk_dtype dtype, wk_device device,
                      wk_generator *generator) {
    wki_random_args args = {.kind = WKI_RANDOM_INTEGER, .low = low, .high = high};
    return make_random("randint", shape, dtype, device, args, generator);
}

/* The order of n keys of 64 random bits. */
wk_tensor *wk_randperm(int64_t n, wk_device device, wk_generator *generator) {
    bool entered = wki_enter("randperm", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_tensor *order = NULL;
    wk_topk(wk_randint(INT64_MIN, INT64_MAX, WK_INTS(n), WK_I64, device, generator), n, 0, true, &order);
    order = wk_scope_end(scope, order);
    wki_leave(entered);
    return order;
}

typedef struct {
    int64_t count;
    bool replacement;
    wk_generator *generator;
} sample_attributes;

static void check_flags(const wki_call *call, const wk_tensor *flags, const char *format) {
    wki_array array = wki_array_of(flags);
    if (!wk_error()) {
        call->backend->check_flags(&array, format);
    }
}

static wk_status plan_multinomial(wki_call *call) {
    const sample_attributes *a = call->attributes;
    wk_tensor *weights = call->inputs.v[0];
    wk_ints shape = *wki_shape(weights);
    if (shape.n < 1 || shape.n > 2) {
        return wki_fail(WK_ERROR_SHAPE, "the weights must be [C] or [N, C], not %s", wki_shape_text(weights).text);
    }
    if (a->count < 1) {
        return wki_fail(WK_ERROR_ARGUMENT, "the count must be positive, not %" PRId64, a->count);
    }
    int64_t needed = a->replacement ? 1 : a->count;
    if (shape.v[shape.n - 1] < needed) {
        return wki_fail(WK_ERROR_ARGUMENT, "weights of shape %s have fewer than %" PRId64 " classes",
                        wki_shape_text(weights).text, needed);
    }
    wki_require_floating(weights, "the weights");
    wk_tensor *zero = wk_scalar_int(0);
    check_flags(call, wk_logical_not(wk_logical_and(wk_isfinite(weights), wk_ge(weights, zero))),
                "weights must be finite and not negative, but element %" PRId64 " is not");
    check_flags(call, wk_lt(wk_sum_dims(wk_gt(weights, zero), WK_INTS(-1), false), wk_scalar_int(needed)),
                "row %" PRId64 " has fewer positive weights than the classes that it must give");
    shape.v[shape.n - 1] = a->count;
    return wk_error() ? wk_error() : wki_result_row_major(call, shape, WK_I64);
}

/* With replacement, a uniform value is looked up in the cumulative weights. Without, each class races with an
 * exponential time over its weight, and the first `count` to arrive are a sample in the right order. */
static wk_status run_multinomial(const wki_call *call) {
    const sample_attributes *a = call->attributes;
    wk_tensor *out = call->outputs[0];
    wk_tensor *weights = wk_to_dtype(call->inputs.v[0], WK_F64);
    if (wki_rank(out) == 1) {
        weights = wk_unsqueeze(weights, 0);
        out = wk_unsqueeze(out, 0);
    }
    if (wk_error() || wk_numel(out) == 0) {
        return wk_error();
    }
    if (!a->replacement) {
        wk_tensor *winners = NULL;
        wk_tensor *times = wk_exponential_(wk_empty_like(weights), 1, a->generator);
        wk_topk(wk_sub(wk_log(times), wk_log(weights)), a->count, 1, false, &winners);
        return winners && wki_copy_elements(out, winners) ? WK_OK : wk_error();
    }
    wk_tensor *sums = wk_cumsum(wk_div(weights, wk_amax(weights, WK_INTS(1), true)), 1);
    wki_array sorted = wki_array_of(wk_div(sums, wk_slice(sums, 1, -1, INT64_MAX, 1)));
    wki_array values = wki_array_of(wk_rand(*wki_shape(out), WK_F64, call->device, a->generator));
    wki_array classes = wki_array_of(out);
    return wk_error() ? wk_error() : call->backend->search_sorted(&classes, &sorted, &values);
}
static const wki_op multinomial_op = {"multinomial", .plan = plan_multinomial, .run = run_multinomial};

wk_tensor *wk_multinomial(wk_tensor *weights, int64_t count, bool replacement, wk_generator *generator) {
    return WKI_CALL(multinomial_op, WKI_WITH(sample_attributes, count, replacement, generator), weights);
}
wk_tensor *wk_multinomial_out(wk_tensor *out, wk_tensor *weights, int64_t count, bool replacement,
                              wk_generator *generator) {
    return WKI_CALL_OUT(multinomial_op, out, WKI_WITH(sample_attributes, count, replacement, generator), weights);
}
