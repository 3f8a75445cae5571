/* SyncBatchNorm, from BatchNorm's parts: one allgather of statistics forward, and one allreduce of sums backward.
 *
 * The shards' sizes travel between the hosts, with the check that the ranks are in the same layer. So a batch that is
 * too small is refused at once, on a GPU too, and the collectives need no check of their own. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <wick/sync_batch_norm.h>

#include "core/autograd/node.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"
#include "dist/transfer.h"
#include "nn/batch_norm.h"
#include "nn/module.h"

enum { X, WEIGHT, BIAS, MEAN, INVSTD };

typedef struct {
    wk_comm *comm;
    double count; /* of values a channel, on all ranks together */
    double eps;
} sync_attributes;

/* What the ranks must agree on. The path tells apart two layers of one size. */
static wki_text describe(const char *direction, const wk_tensor *x, const char *path) {
    wki_text what;
    snprintf(what.text, sizeof what.text, "the %s of SyncBatchNorm(%" PRId64 ") on a %s%s%s%s", direction,
             wki_shape(x)->v[1], x->storage->device.type == WK_DEVICE_CPU ? "CPU" : "GPU", path ? " in '" : "",
             path ? path : "", path ? "'" : "");
    return what;
}

static wk_status transfer(wk_comm *comm, wki_collective_kind kind, wk_tensor *to, wk_tensor *from) {
    wki_transfer_wait(wki_transfer_start(comm, &(wki_collective){kind, to, from, WK_REDUCE_SUM, 0}));
    return wk_error();
}

/* Backward */

static wk_status fused_backward(const wki_backward *b) {
    const sync_attributes *a = b->attributes;
    wk_tensor *const *in = b->in;
    wk_tensor *sum_dy_xmu = NULL;
    wk_batch_norm_backward_reduce(&b->results[BIAS], &sum_dy_xmu, &b->results[WEIGHT], b->grad, in[X], in[MEAN],
                                  in[INVSTD]);
    if (!b->needs[X]) {
        return wk_error();
    }
    wk_tensor *sums = wk_stack(WK_TENSORS(b->results[BIAS], sum_dy_xmu), 0);
    if (wki_comm_agree(a->comm, describe("backward", in[X], b->node->site.path).text, 0) ||
        transfer(a->comm, WKI_ALLREDUCE, sums, sums)) {
        return wk_error();
    }
    wk_tensor *count = wki_fill_elements(wk_empty(WK_INTS(1), WK_F64, wk_device_of(sums)), a->count);
    b->results[X] = wk_batch_norm_backward_elemt(b->grad, in[X], in[MEAN], in[INVSTD], in[WEIGHT],
                                                 wk_select(sums, 0, 0), wk_select(sums, 0, 1), count);
    return wk_error();
}

/* Each channel's mean over all ranks. */
static wk_tensor *mean_of_batch(const sync_attributes *a, wk_tensor *t) {
    return wk_allreduce_(a->comm, wk_div_scalar(wki_sum_per_channel(t), fmax(1, a->count)), WK_REDUCE_SUM);
}

/* The same in ops that can be recorded. The saved statistics have no history, so they are taken again. */
static wk_status composed_backward(const wki_backward *b) {
    const sync_attributes *a = b->attributes;
    wk_tensor *grad = wk_to_dtype(b->grad, WK_F64);
    wk_tensor *x = wk_to_dtype(b->in[X], WK_F64);
    wk_tensor *zeros = wk_zeros_like(b->in[INVSTD]);
    wk_tensor *ones = wk_ones_like(b->in[INVSTD]);
    wk_tensor *centred = wk_batch_norm_elemt(x, NULL, NULL, mean_of_batch(a, x), ones);
    wk_tensor *invstd = wk_rsqrt(wk_add_scalar(mean_of_batch(a, wk_mul(centred, centred)), a->eps));
    wk_tensor *normalised = wk_batch_norm_elemt(centred, NULL, NULL, zeros, invstd);
    wk_tensor *products = wk_mul(grad, normalised);
    b->results[WEIGHT] = wki_sum_per_channel(products);
    b->results[BIAS] = wki_sum_per_channel(grad);
    if (b->needs[X]) {
        wk_tensor *slope = mean_of_batch(a, products);
        wk_tensor *explained = wk_batch_norm_elemt(normalised, slope, mean_of_batch(a, grad), zeros, ones);
        b->results[X] = wk_batch_norm_elemt(wk_sub(grad, explained), b->in[WEIGHT], NULL, zeros, invstd);
    }
    return wk_error();
}

static wk_status sync_backward(const wki_backward *b) {
    return b->recording ? composed_backward(b) : fused_backward(b);
}

/* Forward */

static wk_status plan_normalise(wki_call *call) {
    wk_tensor *const *in = call->inputs.v;
    return wki_result_is(call, wk_batch_norm_elemt(in[X], in[WEIGHT], in[BIAS], in[MEAN], in[INVSTD]));
}

/* wk_batch_norm_elemt, with a backward that knows how the statistics depend on every rank's x. */
enum { SAVED = WKI_IN(X) | WKI_IN(WEIGHT) | WKI_IN(MEAN) | WKI_IN(INVSTD) };
static const wki_op normalise_op = {"sync_batch_norm",
                                    .optional = WKI_IN(WEIGHT) | WKI_IN(BIAS),
                                    .constant = WKI_IN(MEAN) | WKI_IN(INVSTD),
                                    .plan = plan_normalise,
                                    .backward = sync_backward,
                                    .saves = {[X] = SAVED, [WEIGHT] = SAVED, [BIAS] = SAVED}};

/* The whole batch's statistics, which also move the running ones. Returns its number of values a channel. */
static double gather_statistics(wk_tensor **mean, wk_tensor **invstd, wk_tensor *x, const wki_batch_norm_state *state,
                                wk_comm *comm) {
    int size = wk_comm_size(comm);
    double count = (double)wki_values_per_channel(wki_shape(x));
    wk_batch_norm_stats(mean, invstd, x, state->eps);
    wk_tensor *own = wk_stack(WK_TENSORS(*mean, *invstd), 0);
    wk_tensor *all = wk_empty(WK_INTS(size, 2, wki_shape(x)->v[1]), WK_F64, wk_device_of(x));
    double *counts = wki_scope_alloc((size_t)size, sizeof *counts);
    if (wki_comm_exchange(comm, describe("forward", x, wki_current_site()->path).text, counts, &count, sizeof count)) {
        return 0;
    }
    double total = 0;
    for (int rank = 0; rank < size; rank++) {
        total += counts[rank];
    }
    if (total == 1) {
        wki_fail(WK_ERROR_SHAPE,
                 "training needs more than one value a channel, but all ranks together hold one. This rank's input has "
                 "shape %s.",
                 wki_shape_text(x).text);
    } else if (!transfer(comm, WKI_ALLGATHER, all, own)) {
        wki_batch_norm_gather_counted(mean, invstd, wk_select(all, 1, 0), wk_select(all, 1, 1),
                                      wk_from_array(counts, WK_INTS(size), WK_F64, wk_device_of(x)), state);
    }
    return total;
}

static wk_tensor *train(wk_tensor *x, const wki_batch_norm_state *state, void *user) {
    wk_comm *comm = user;
    if (wk_comm_size(comm) == 1) {
        return wki_batch_norm_counted(x, state);
    }
    bool entered = wki_enter("sync_batch_norm", WKI_CALLER);
    wk_tensor *mean = NULL;
    wk_tensor *invstd = NULL;
    bool grad_enabled = wk_set_grad_enabled(false);
    double count = gather_statistics(&mean, &invstd, x, state, comm);
    wk_set_grad_enabled(grad_enabled);
    wk_tensor *y = WKI_CALL(normalise_op, WKI_WITH(sync_attributes, comm, count, state->eps), x, state->weight,
                            state->bias, mean, invstd);
    wki_leave(entered);
    return y;
}

static wk_status convert(wk_module *model, wk_comm *comm) {
    const char *name = wki_intern("SyncBatchNorm");
    if (!model || !comm) {
        return wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", model ? "communicator" : "model");
    }
    if (!wk_error()) {
        wki_replace_batch_norm_training(model, name, train, comm);
    }
    return wk_error();
}

wk_status wk_convert_sync_batchnorm(wk_module *model, wk_comm *comm) {
    bool entered = wki_enter("convert_sync_batchnorm", WKI_CALLER);
    wk_status status = convert(model, comm);
    wki_leave(entered);
    return status;
}

wk_module *wk_sync_batch_norm_new(int64_t num_features, wk_comm *comm, const wk_batch_norm_options *options) {
    bool entered = wki_enter("sync_batch_norm_new", WKI_CALLER);
    wk_module *self = wk_batch_norm_new(num_features, options);
    convert(self, comm);
    wki_leave(entered);
    return wk_module_finish(self);
}
