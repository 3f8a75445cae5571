/* The blocking collectives, as ops. */
#include <inttypes.h>
#include <stdio.h>

#include "dist/collective_op.h"

static const char *const kind_names[] = {[WKI_ALLREDUCE] = "allreduce",
                                         [WKI_BROADCAST] = "broadcast",
                                         [WKI_ALLGATHER] = "allgather",
                                         [WKI_REDUCE_SCATTER] = "reduce_scatter"};
static const char *const op_names[] = {"sum", "mean", "min", "max", "product"};

static bool reduces(const wki_collective_call *c) {
    return c->kind == WKI_ALLREDUCE || c->kind == WKI_REDUCE_SCATTER;
}

static wk_status check_arguments(const wki_collective_call *c, const wk_tensor *t) {
    if (!c->comm) {
        return wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
    }
    if ((unsigned)c->op > WK_REDUCE_PRODUCT) {
        return wki_fail(WK_ERROR_ARGUMENT, "%d is not a wk_reduce_op", (int)c->op);
    }
    if (c->root < 0 || c->root >= c->comm->size) {
        return wki_fail(WK_ERROR_ARGUMENT, "the root must be a rank from 0 to %d, not %d", c->comm->size - 1, c->root);
    }
    if (c->kind == WKI_REDUCE_SCATTER && (wki_rank(t) == 0 || wki_shape(t)->v[0] % c->comm->size != 0)) {
        return wki_fail(WK_ERROR_SHAPE, "dimension 0 of shape %s does not divide among %d ranks. Pad it first.",
                        wki_shape_text(t).text, c->comm->size);
    }
    if (c->op == WK_REDUCE_MEAN) {
        wki_require_floating(t, "the tensor of a mean");
    }
    wki_comm_takes(c->comm, t->storage->device);
    return wk_error();
}

static wk_status plan(wki_call *call) {
    wki_collective_call *c = call->attributes;
    const wk_tensor *t = call->inputs.v[0];
    wk_ints shape = *wki_shape(t);
    if (c->result) {
        return wki_result_is(call, call->destination_count ? c->result : wk_clone(c->result));
    }
    if (check_arguments(c, t)) {
        return wk_error();
    }
    c->comm_serial = c->comm->serial;
    c->number = c->comm->checks;
    c->size = c->comm->size;
    if (c->kind == WKI_ALLGATHER) {
        shape = shape.n ? shape : WK_INTS(1);
        if (__builtin_mul_overflow(shape.v[0], c->comm->size, &shape.v[0])) {
            return wki_fail(WK_ERROR_SHAPE, "the result's size would overflow");
        }
    } else if (c->kind == WKI_REDUCE_SCATTER) {
        shape.v[0] /= c->comm->size;
    }
    return wki_result_row_major(call, shape, t->dtype);
}

/* As in "allreduce (sum) of 6 float32 on cpu". */
static wki_text describe(const wki_collective_call *c, const wk_tensor *from) {
    char detail[32] = "";
    if (reduces(c)) {
        snprintf(detail, sizeof detail, " (%s%s)", op_names[c->op], c->is_replicated ? ", replicated" : "");
    } else if (c->kind == WKI_BROADCAST) {
        snprintf(detail, sizeof detail, " (root %d)", c->root);
    }
    wki_text what;
    snprintf(what.text, sizeof what.text, "%s%s of %" PRId64 " %s on %s%s%s", kind_names[c->kind], detail,
             wki_numel(wki_shape(from)), wk_dtype_name(from->dtype),
             from->storage->device.type == WK_DEVICE_CPU ? "cpu" : "cuda",
             c->forward_name ? " in the backward of " : "", c->forward_name ? c->forward_name : "");
    return what;
}

wki_transfer *wki_begin_collective(wki_collective_call *c, wk_tensor *to, wk_tensor *from) {
    wki_collective collective = {c->kind, to, from, c->op, c->root};
    c->has_answered = true;
    if (!c->comm) {
        wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
        return NULL;
    }
    if (wk_error() || (!from && c->kind != WKI_BARRIER)) {
        if (c->comm->checks_agreement || c->kind == WKI_BARRIER) {
            wki_comm_agree(c->comm, "", 0);
        } else if (c->comm->told_error != wki_error_serial()) {
            wk_comm_abort(c->comm, NULL);
        }
        return NULL;
    }
    if (c->kind == WKI_BARRIER || !c->comm->checks_agreement || c->comm->size == 1) {
        return wki_transfer_start(c->comm, &collective);
    }
    return wki_transfer_start_checked(c->comm, &collective, describe(c, from).text, c->forward_number);
}

bool wki_is_flat(const wk_tensor *t) {
    return wki_is_row_major(&t->geometry);
}

wk_tensor *wki_flat_twin(const wk_tensor *t, bool is_filled) {
    wki_geometry geometry = wki_row_major(wki_shape(t));
    wk_tensor *twin = wki_new(&geometry, t->dtype, t->storage->device);
    return twin && is_filled ? wki_copy_elements(twin, t) : twin;
}

static wk_status run(const wki_call *call) {
    wki_collective_call *c = call->attributes;
    if (c->result) {
        return WK_OK;
    }
    wk_tensor *in = call->inputs.v[0], *out = call->outputs[0];
    wk_tensor *from = wki_is_flat(in) ? in : wki_flat_twin(in, true);
    wk_tensor *to = wki_is_flat(out) ? out : in == out ? from : wki_flat_twin(out, false);
    bool has_begun = false;
    if (wki_transfer_end(wki_begin_collective(c, to, from), &has_begun) == WK_OK && to != out) {
        wki_copy_elements(out, to);
    }
    /* The driver takes it that a kernel which fails has not written. */
    if (wk_error() && has_begun && to == out) {
        wki_bump_version(out);
    }
    return wk_error();
}

#define COLLECTIVE_OP(op_name, saved, is_in_place) \
    { \
        .name = (op_name), .same_as_out = (is_in_place) ? WKI_IN(0) : 0, .plan = plan, .run = run, .saves = {(saved)}, \
        .gradient = wki_collective_gradient \
    }
/* For a sum or a mean, for a min or a max, and for a product. */
#define REDUCING_OPS(op_name, is_in_place) \
    { \
        COLLECTIVE_OP(op_name, 0, is_in_place), COLLECTIVE_OP(op_name, WKI_IN(0) | WKI_OUT(0), is_in_place), \
            COLLECTIVE_OP(op_name, WKI_IN(0), is_in_place) \
    }

static const wki_op *op_for(const wki_collective_call *c) {
    static const wki_op allreduce_ops[] = REDUCING_OPS("allreduce", true);
    static const wki_op replicated_ops[] = REDUCING_OPS("allreduce_replicated", true);
    static const wki_op reduce_scatter_ops[] = REDUCING_OPS("reduce_scatter", false);
    static const wki_op broadcast_op = COLLECTIVE_OP("broadcast", 0, true);
    static const wki_op allgather_op = COLLECTIVE_OP("allgather", 0, false);
    if (!reduces(c)) {
        return c->kind == WKI_BROADCAST ? &broadcast_op : &allgather_op;
    }
    const wki_op *ops = c->kind == WKI_REDUCE_SCATTER ? reduce_scatter_ops
                        : c->is_replicated            ? replicated_ops
                                                      : allreduce_ops;
    return &ops[c->op == WK_REDUCE_PRODUCT ? 2 : c->op == WK_REDUCE_MIN || c->op == WK_REDUCE_MAX];
}

wki_call wki_collective_call_of(wki_collective_call *c, wk_tensor *const *t, wk_tensor *out, const void *caller) {
    bool is_in_place = c->kind == WKI_ALLREDUCE || c->kind == WKI_BROADCAST;
    return (wki_call){.op = op_for(c),
                      .variant = is_in_place  ? WKI_IN_PLACE
                                 : c->has_out ? WKI_INTO
                                              : WKI_FRESH,
                      .caller = caller,
                      .destinations = {out},
                      .destination_count = c->has_out,
                      .inputs = {t, 1},
                      .attributes = c,
                      .attributes_size = sizeof *c};
}

wk_tensor *wki_run_collective(wki_collective_call c, wk_tensor *t, wk_tensor *out, const void *caller) {
    wki_call call = wki_collective_call_of(&c, &t, out, caller);
    wk_tensor *result = wki_run(&call);
    if (!c.has_answered) {
        wki_begin_collective(&c, NULL, NULL);
    }
    return result;
}

wk_tensor *wk_allreduce_(wk_comm *comm, wk_tensor *self, wk_reduce_op op) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_ALLREDUCE, .op = op), self, NULL, WKI_CALLER);
}

wk_tensor *wk_allreduce_replicated_(wk_comm *comm, wk_tensor *self, wk_reduce_op op) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_ALLREDUCE, .op = op, .is_replicated = true), self, NULL,
                              WKI_CALLER);
}

wk_tensor *wk_broadcast_(wk_comm *comm, wk_tensor *self, int root) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_BROADCAST, .root = root), self, NULL, WKI_CALLER);
}

wk_tensor *wk_allgather(wk_comm *comm, wk_tensor *t) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_ALLGATHER), t, NULL, WKI_CALLER);
}

wk_tensor *wk_allgather_out(wk_comm *comm, wk_tensor *out, wk_tensor *t) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_ALLGATHER, .has_out = true), t, out, WKI_CALLER);
}

wk_tensor *wk_reduce_scatter(wk_comm *comm, wk_tensor *t, wk_reduce_op op) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_REDUCE_SCATTER, .op = op), t, NULL, WKI_CALLER);
}

wk_tensor *wk_reduce_scatter_out(wk_comm *comm, wk_tensor *out, wk_tensor *t, wk_reduce_op op) {
    return wki_run_collective(WKI_COLLECTIVE(comm, WKI_REDUCE_SCATTER, .op = op, .has_out = true), t, out, WKI_CALLER);
}

wk_status wk_barrier(wk_comm *comm) {
    bool entered = wki_enter("barrier", WKI_CALLER);
    wki_transfer_wait(wki_begin_collective(&WKI_COLLECTIVE(comm, WKI_BARRIER), NULL, NULL));
    wki_leave(entered);
    return wk_error();
}
