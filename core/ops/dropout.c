/* Dropout, of elements and of channels. */
#include "core/backend/dropout.h"

#include <wick/dropout.h>

#include "core/ops/op.h"
#include "core/runtime/generator.h"
#include "core/runtime/site.h"

typedef struct {
    double p;
    wki_draw draw;
} mask;

static wk_status plan_masking(wki_call *call) {
    return wki_result_like(call, call->inputs.v[0], call->inputs.v[0]->dtype);
}

static wk_status run_masking(const wki_call *call) {
    const mask *m = call->attributes;
    wki_array out = wki_array_of(call->outputs[0]);
    wki_array in = wki_array_of(call->inputs.v[0]);
    return call->backend->dropout->dropout(&out, &in, m->draw, m->p);
}

static wk_tensor *masking_gradient(const wki_backward *b, size_t input);
static const wki_op masking_op = {"dropout", .same_as_out = WKI_IN(0), .plan = plan_masking, .run = run_masking,
                                  .gradient = masking_gradient};

static wk_tensor *masking_gradient(const wki_backward *b, WKI_ONLY_INPUT) {
    const mask *m = b->attributes;
    return WKI_CALL(masking_op, WKI_WITH(mask, m->p, m->draw), b->grad);
}

/* A kind of dropout. The channel kinds take two ranks, and share one decision over all but the leading dimensions. */
typedef struct {
    const char *name, *shapes;
    int full_rank;     /* of [N, C, ...]; 0 for dropout of elements */
    int short_leading; /* how many dimensions lead at one rank less */
} kind;

static const kind elements = {.name = "dropout"};
static const kind channels_1d = {"dropout1d", "[N, C, L] or [C, L]", 3, 1};
static const kind channels_2d = {"dropout2d", "[N, C, H, W] or [N, C, L]", 4, 2};
static const kind channels_3d = {"dropout3d", "[N, C, D, H, W] or [C, D, H, W]", 5, 1};

static wk_status check(const kind *k, const wk_tensor *t, double p) {
    if (wki_check_argument(t, "the input")) {
        return wk_error();
    }
    if (!(p >= 0 && p <= 1)) {
        return wki_fail(WK_ERROR_ARGUMENT, "p must be from 0 to 1, not %g", p);
    }
    if (k->full_rank && wki_rank(t) != k->full_rank && wki_rank(t) != k->full_rank - 1) {
        return wki_fail(WK_ERROR_SHAPE, "the input must be %s, not %s", k->shapes, wki_shape_text(t).text);
    }
    return WK_OK;
}

static wk_tensor *apply(const kind *k, wki_variant variant, wk_tensor *t, mask m) {
    if (!k->full_rank) {
        return wki_run(
            WKI_CALL_OF(masking_op, WKI_WITH(mask, m.p, m.draw), .variant = variant, .inputs = WK_TENSORS(t)));
    }
    wk_ints shape = *wki_shape(t);
    for (int d = shape.n == k->full_rank ? 2 : k->short_leading; d < shape.n; d++) {
        shape.v[d] = 1;
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor *factors = apply(&elements, WKI_IN_PLACE, wk_ones(shape, t->dtype, wk_device_of(t)), m);
    wk_tensor *result = variant == WKI_IN_PLACE ? wk_mul_(t, factors) : wk_mul(t, factors);
    wk_tensor *survivor = wk_scope_end(scope, variant == WKI_IN_PLACE ? NULL : result);
    return variant == WKI_IN_PLACE ? result : survivor;
}

static wk_tensor *dropout(const kind *k, wki_variant variant, const void *caller, wk_tensor *t, double p, bool training,
                          wk_generator *generator) {
    bool entered = wki_enter_variant(k->name, variant == WKI_IN_PLACE ? "_" : "", caller);
    wk_tensor *result = NULL;
    mask m = {.p = p};
    if (check(k, t, p)) {
        result = NULL;
    } else if (!training || p == 0) {
        result = variant == WKI_IN_PLACE ? t : wki_share(t);
    } else if (!wki_require_floating(t, "the input") && !wki_next_draw(generator, &m.draw)) {
        result = apply(k, variant, t, m);
        if (!result) { /* the graph's node needs the draw before the call can be refused */
            wk_generator_set(generator, m.draw.seed, m.draw.offset);
        }
    }
    wki_leave(entered);
    return result;
}

wk_tensor *wk_dropout(wk_tensor *t, double p, bool training, wk_generator *generator) {
    return dropout(&elements, WKI_FRESH, WKI_CALLER, t, p, training, generator);
}
wk_tensor *wk_dropout_(wk_tensor *self, double p, bool training, wk_generator *generator) {
    return dropout(&elements, WKI_IN_PLACE, WKI_CALLER, self, p, training, generator);
}

wk_tensor *wk_dropout1d(wk_tensor *t, double p, bool training, wk_generator *generator) {
    return dropout(&channels_1d, WKI_FRESH, WKI_CALLER, t, p, training, generator);
}
wk_tensor *wk_dropout1d_(wk_tensor *self, double p, bool training, wk_generator *generator) {
    return dropout(&channels_1d, WKI_IN_PLACE, WKI_CALLER, self, p, training, generator);
}

wk_tensor *wk_dropout2d(wk_tensor *t, double p, bool training, wk_generator *generator) {
    return dropout(&channels_2d, WKI_FRESH, WKI_CALLER, t, p, training, generator);
}
wk_tensor *wk_dropout2d_(wk_tensor *self, double p, bool training, wk_generator *generator) {
    return dropout(&channels_2d, WKI_IN_PLACE, WKI_CALLER, self, p, training, generator);
}

wk_tensor *wk_dropout3d(wk_tensor *t, double p, bool training, wk_generator *generator) {
    return dropout(&channels_3d, WKI_FRESH, WKI_CALLER, t, p, training, generator);
}
wk_tensor *wk_dropout3d_(wk_tensor *self, double p, bool training, wk_generator *generator) {
    return dropout(&channels_3d, WKI_IN_PLACE, WKI_CALLER, self, p, training, generator);
}
