/* Data parallelism's calls, and what the ranks tell each other around a backward pass.
 *
 * The buckets travel on a communicator of their own, unchecked. Two small messages between the hosts frame them, on the
 * user's communicator. The first makes sure that every rank has come, so that each can promise to send every bucket,
 * even if it fails. The second says who has failed, and which parameters were used. A rank that fails while the others
 * wait in SyncBatchNorm's backward meets them there with its second message, which lets them go. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <wick/data_parallel.h>
#include <wick/device.h>

#include "core/autograd/accumulator.h"
#include "core/runtime/allocator.h"
#include "core/runtime/hash.h"
#include "core/runtime/pointer_set.h"
#include "dist/buckets.h"
#include "dist/replicas.h"
#include "dist/transfer.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_data_parallel_options, parameters);

struct wk_data_parallel {
    wk_data_parallel_options options;
    wk_module *model; /* or NULL */
    wk_comm *comm;
    wk_comm *own_comm; /* for buckets and buffers; NULL in a world of one rank */
    wk_device connected;

    /* The model's parameters, the other parameters, and then the buffers; each once. */
    wk_tensor **tensors;
    size_t model_parameter_count, parameter_count, buffer_count, shared_count;
    uint64_t *synced_versions; /* of the buffers */

    wki_buckets *buckets;
    uint64_t planned_for, rehearsed_for;
    bool had_rows, had_empty_shard; /* since the last sum */
    bool is_busy;

    /* A rank's report on a pass: for each tensor whether it was used or written, and last whether its buffers are worth
     * having. This rank's comes first, and then every rank's. */
    bool *reports;
};

static wk_tensors parameters_of(const wk_data_parallel *self) {
    return (wk_tensors){self->tensors, self->parameter_count};
}

static wk_tensors buffers_of(const wk_data_parallel *self) {
    return (wk_tensors){self->tensors + self->parameter_count, self->buffer_count};
}

static size_t report_length(const wk_data_parallel *self) {
    return self->parameter_count + self->buffer_count + 1;
}

/* What each call opens and closes: its name, and a scope. */
typedef struct {
    bool entered;
    wk_scope scope;
} frame;

static frame begin(const char *name, const void *caller) {
    return (frame){wki_enter(name, caller), wk_scope_begin()};
}

static wk_status end(frame call) {
    wk_scope_end(call.scope, NULL);
    wki_leave(call.entered);
    return wk_error();
}

/* Whether the call can go on, if only to tell the other ranks of a pending error. */
static bool can_answer(const wk_data_parallel *self) {
    if (!self) {
        wki_fail(WK_ERROR_ARGUMENT, "the data parallelism is NULL");
    } else if (self->is_busy) {
        wki_fail(WK_ERROR_AUTOGRAD, "it cannot be called from inside its own backward pass");
    }
    return self && !self->is_busy;
}

/* Agreeing on the model */

static bool starts_with(wk_tensor *const *tensors, size_t count, wk_tensors list) {
    return list.n == count && (count == 0 || memcmp(tensors, list.v, count * sizeof *tensors) == 0);
}

/* A parameter that came later would never be summed, and the ranks would drift apart. */
static wk_status check_members(const wk_data_parallel *self) {
    if (self->model && (!starts_with(self->tensors, self->model_parameter_count, wk_parameters(self->model)) ||
                        !starts_with(buffers_of(self).v, self->buffer_count, wk_buffers(self->model)))) {
        wki_fail(WK_ERROR_ARGUMENT, "the model has other parameters or buffers than when wk_data_parallel_new was "
                                    "called. Free the data parallelism, and make it again.");
    }
    return wk_error();
}

static wk_status check_writable(wk_tensors tensors) {
    for (size_t i = 0; i < tensors.n && !wk_error(); i++) {
        wki_check_writable(tensors.v[i]);
    }
    return wk_error();
}

/* The GPU if any tensor is on one. */
static wk_device device_to_connect(const wk_data_parallel *self) {
    wk_device device = WK_CPU;
    for (size_t i = 0; i < self->parameter_count + self->buffer_count && device.type == WK_DEVICE_CPU; i++) {
        device = self->tensors[i]->storage->device;
    }
    return device;
}

/* Fails on all ranks unless they are in the same call, with like models and no error pending. Then it readies the
 * buckets' communicator, since connecting GPUs in the middle of backward would wait for ranks that wait elsewhere. */
static wk_status agree(wk_data_parallel *self, const char *action, bool on_buffers) {
    const wk_data_parallel_options *o = &self->options;
    uint64_t fingerprint = wki_hash_add(wki_hash_add(o->bucket_bytes, o->init_sync), o->broadcast_buffers);
    fingerprint = wki_fingerprint_tensors(fingerprint, parameters_of(self));
    fingerprint = wki_fingerprint_tensors(fingerprint, on_buffers ? buffers_of(self) : WK_NO_TENSORS);
    int64_t trained = 0;
    for (size_t i = 0; i < self->parameter_count; i++) {
        trained += self->tensors[i]->wants_grad ? wki_numel(wki_shape(self->tensors[i])) : 0;
    }
    wki_text what;
    snprintf(what.text, sizeof what.text, "%s (%zu parameters, %" PRId64 " trained values, %zu buffers)", action,
             self->parameter_count, trained, self->buffer_count);
    if (wki_comm_agree(self->comm, what.text, fingerprint)) {
        return wk_error();
    }
    wk_device device = device_to_connect(self);
    if (!self->own_comm || device.type != self->connected.type) {
        wk_comm_free(self->own_comm);
        self->own_comm = wki_comm_duplicate(self->comm, device);
        self->connected = device;
        self->rehearsed_for = 0;
    }
    return wk_error();
}

/* Buffers */

static uint64_t version_of(const wk_tensor *t) {
    return t->version->value + t->version->rebinds;
}

static void note_buffers(wk_data_parallel *self) {
    for (size_t i = 0; i < self->buffer_count; i++) {
        self->synced_versions[i] = version_of(buffers_of(self).v[i]);
    }
}

static void broadcast(wk_data_parallel *self, wk_tensors tensors, int root) {
    if (!wki_broadcast_tensors(self->own_comm, tensors, root, self->options.bucket_bytes)) {
        note_buffers(self);
    }
}

wk_status wk_data_parallel_broadcast_buffers(wk_data_parallel *parallel) {
    frame call = begin("data_parallel_broadcast_buffers", WKI_CALLER);
    if (can_answer(parallel) && wk_comm_size(parallel->comm) > 1) {
        check_members(parallel);
        check_writable(buffers_of(parallel));
        if (!agree(parallel, "a data-parallel broadcast of buffers", true)) {
            broadcast(parallel, buffers_of(parallel), 0);
        }
    }
    return end(call);
}

/* Making and freeing */

wk_status wk_data_parallel_options_init(wk_data_parallel_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_data_parallel_options)WK_DATA_PARALLEL_DEFAULTS,
                            "wk_data_parallel_options");
}

static void add_parameters(wk_data_parallel *self, wki_pointer_set seen, wk_tensors list) {
    for (size_t i = 0; i < list.n && !wk_error(); i++) {
        if (!wk_is_leaf(list.v[i]) || !wki_is_floating(list.v[i])) {
            wki_fail(WK_ERROR_ARGUMENT, "parameter %zu, of shape %s, is not a floating-point leaf", i,
                     wki_shape_text(list.v[i]).text);
        } else if (wki_pointer_set_insert(seen, list.v[i])) {
            self->tensors[self->parameter_count++] = wki_ref(list.v[i]);
        }
    }
}

static wk_status list_tensors(wk_data_parallel *self, wk_module *model) {
    wk_tensors others = self->options.parameters;
    self->options.parameters = WK_NO_TENSORS;
    if (!model && others.n == 0) {
        wki_fail(WK_ERROR_ARGUMENT, "the model is NULL, and the options list no parameters");
    }
    if (wk_error() || wki_check_list(others, "the parameters")) {
        return wk_error();
    }
    self->model = model ? wk_module_retain(model) : NULL;
    wk_tensors own = model ? wk_parameters(model) : WK_NO_TENSORS;
    wk_tensors buffers = model ? wk_buffers(model) : WK_NO_TENSORS;
    size_t most = own.n + others.n + buffers.n;
    wki_pointer_set seen = wki_pointer_set_make(most);
    self->tensors = wki_alloc_array(most, sizeof *self->tensors);
    self->synced_versions = wki_alloc_zeroed(buffers.n, sizeof *self->synced_versions);
    self->reports = wki_alloc_array((size_t)wk_comm_size(self->comm) + 1, (most + 1) * sizeof *self->reports);
    self->model_parameter_count = own.n;
    add_parameters(self, seen, own);
    add_parameters(self, seen, others);
    for (size_t i = 0; i < buffers.n && !wk_error(); i++) {
        self->tensors[self->parameter_count + self->buffer_count++] = wki_ref(buffers.v[i]);
    }
    wki_free(seen.slots);
    return wk_error();
}

static void release(wk_data_parallel *self) {
    wki_buckets_free(self->buckets);
    for (size_t i = 0; i < self->parameter_count + self->buffer_count; i++) {
        if (i < self->shared_count) {
            wki_unshare_leaf(self->tensors[i]);
        }
        wki_unref(self->tensors[i]);
    }
    wk_comm_free(self->own_comm);
    wk_module_free(self->model);
    wki_free(self->tensors);
    wki_free(self->synced_versions);
    wki_free(self->reports);
}

static void join_ranks(wk_data_parallel *self) {
    const wk_data_parallel_options *o = &self->options;
    wk_tensors state = {self->tensors, o->init_sync ? self->parameter_count + self->buffer_count : 0};
    while (self->shared_count < self->parameter_count && !wk_error() &&
           !wki_share_leaf(self->tensors[self->shared_count], self->comm)) {
        self->shared_count++;
    }
    check_writable(state);
    if (!agree(self, "the start of data parallelism", o->init_sync || o->broadcast_buffers)) {
        broadcast(self, state, 0);
    }
}

wk_data_parallel *wk_data_parallel_new(wk_module *model, wk_comm *comm, const wk_data_parallel_options *options) {
    frame call = begin("data_parallel_new", WKI_CALLER);
    /* On the stack, so that a rank with no memory left can still tell the others. */
    wk_data_parallel made = {.options = WK_DATA_PARALLEL_DEFAULTS, .comm = comm};
    if (!comm) {
        wki_fail(WK_ERROR_ARGUMENT, "the communicator is NULL");
    }
    wki_options_read(&made.options, options, "wk_data_parallel_options");
    wk_data_parallel *self = list_tensors(&made, model) ? NULL : wki_alloc(sizeof *self);
    if (wk_comm_size(comm) > 1) {
        join_ranks(&made);
    }
    if (end(call) || !self) {
        release(&made);
        wki_free(self);
        return NULL;
    }
    *self = made;
    return self;
}

void wk_data_parallel_free(wk_data_parallel *parallel) {
    bool entered = wki_enter("data_parallel_free", WKI_CALLER);
    if (parallel && can_answer(parallel)) {
        release(parallel);
        wki_free(parallel);
    }
    wki_leave(entered);
}

/* Backward */

static wk_status check_share(double share, const char *name) {
    return share >= 0 && isfinite(share)
               ? wk_error()
               : wki_fail(WK_ERROR_ARGUMENT, "the %s must be finite and not negative, not %g", name, share);
}

/* Plans the buckets again if a parameter has been frozen, thawed, moved or converted. */
static wki_pass_watcher *ready_buckets(wk_data_parallel *self) {
    uint64_t fingerprint = wki_fingerprint_tensors((uint64_t)device_to_connect(self).index, parameters_of(self));
    if (!wk_error() && (!self->buckets || self->planned_for != fingerprint)) {
        wki_buckets_free(self->buckets);
        self->buckets = wki_buckets_new(parameters_of(self), self->options.bucket_bytes);
        self->planned_for = fingerprint;
    }
    return wk_error() ? NULL : wki_buckets_begin(self->buckets);
}

static void run_backward(wk_data_parallel *self, wk_tensor *loss, double share, wki_pass_watcher *watcher) {
    self->had_rows = self->had_rows || share > 0;
    self->had_empty_shard = self->had_empty_shard || share == 0;
    if (share == 0 && loss && !wk_requires_grad(loss)) {
        return;
    }
    self->is_busy = true;
    wki_backward_scaled(loss, share, watcher);
    self->is_busy = false;
}

wk_status wk_data_parallel_accumulate(wk_data_parallel *parallel, wk_tensor *loss, double share) {
    frame call = begin("data_parallel_accumulate", WKI_CALLER);
    if (can_answer(parallel) && !check_share(share, "share")) {
        run_backward(parallel, loss, share, wk_comm_size(parallel->comm) > 1 ? ready_buckets(parallel) : NULL);
    }
    return end(call);
}

/* Adding to them would hide from the other ranks that they are wrong. */
static void refuse_spoiled_gradients(const wk_data_parallel *self) {
    for (size_t i = 0; i < self->parameter_count && !wk_error(); i++) {
        if (self->tensors[i]->wants_grad && wki_grad_is_spoiled(self->tensors[i])) {
            wki_fail(WK_ERROR_AUTOGRAD,
                     "the gradient of parameter %zu is incomplete, because an earlier backward pass failed. Clear the "
                     "gradients first, the whole model's.",
                     i);
        }
    }
}

/* Leaves in this rank's report what any rank has used or written. Returns the rank whose buffers to take. */
static int exchange_reports(wk_data_parallel *self) {
    size_t length = report_length(self);
    bool *mine = self->reports;
    bool wrote_any = false;
    for (size_t i = 0; self->options.broadcast_buffers && i < self->buffer_count; i++) {
        mine[self->parameter_count + i] = version_of(buffers_of(self).v[i]) != self->synced_versions[i];
        wrote_any = wrote_any || mine[self->parameter_count + i];
    }
    mine[length - 1] = wrote_any && (self->had_rows || !self->had_empty_shard);
    self->had_rows = self->had_empty_shard = false;

    const bool *all = mine + length;
    wki_comm_exchange(self->comm, "the end of a data-parallel backward", mine + length, mine, length * sizeof *mine);
    int root = 0;
    for (int rank = wk_comm_size(self->comm); rank-- > 0 && !wk_error();) {
        const bool *report = all + (size_t)rank * length;
        for (size_t i = 0; i < length; i++) {
            mine[i] = mine[i] || report[i];
        }
        root = report[length - 1] ? rank : root;
    }
    return root;
}

static void finish_sum(wk_data_parallel *self, wk_tensor **written) {
    bool *report = memset(self->reports, 0, report_length(self) * sizeof *report);
    wki_buckets_send_rest(self->buckets, report);
    int root = exchange_reports(self);
    wki_buckets_wait(self->buckets);
    wki_buckets_hand_out(self->buckets, report);
    size_t count = 0;
    for (size_t i = 0; i < self->buffer_count; i++) {
        if (report[self->parameter_count + i]) {
            written[count++] = buffers_of(self).v[i];
        }
    }
    if (!wk_error()) {
        broadcast(self, (wk_tensors){written, count}, root);
    }
}

/* The ranks have just agreed on their parameters, so all decide alike. */
static void rehearse_new_plan(wk_data_parallel *self) {
    uint64_t fingerprint = wki_fingerprint_tensors(0, parameters_of(self));
    if (self->rehearsed_for != fingerprint) {
        wki_buckets_rehearse(self->buckets, self->own_comm);
        self->rehearsed_for = fingerprint;
    }
}

/* With NULL for `share` there is no backward pass. */
static void sum_gradients(wk_data_parallel *self, wk_tensor *loss, const double *share) {
    bool syncs_buffers = self->options.broadcast_buffers;
    wk_tensor **written = wki_scope_alloc(self->buffer_count, sizeof *written);
    check_members(self);
    check_writable(syncs_buffers ? buffers_of(self) : WK_NO_TENSORS);
    refuse_spoiled_gradients(self);
    wki_pass_watcher *watcher = ready_buckets(self);
    if (!agree(self, "a data-parallel backward", syncs_buffers)) {
        rehearse_new_plan(self);
        wki_buckets_send_to(self->buckets, self->own_comm);
        if (share) {
            run_backward(self, loss, *share, watcher);
        }
        finish_sum(self, written);
    }
    for (size_t i = 0; wk_error() && i < self->parameter_count; i++) {
        wki_mark_incomplete(self->tensors[i]->accumulator);
    }
}

wk_status wk_data_parallel_backward(wk_data_parallel *parallel, wk_tensor *loss, double share) {
    frame call = begin("data_parallel_backward", WKI_CALLER);
    check_share(share, "share");
    if (can_answer(parallel)) {
        if (wk_comm_size(parallel->comm) > 1) {
            sum_gradients(parallel, loss, &share);
        } else {
            run_backward(parallel, loss, share, NULL);
        }
    }
    return end(call);
}

wk_status wk_data_parallel_reduce(wk_data_parallel *parallel) {
    frame call = begin("data_parallel_reduce", WKI_CALLER);
    if (can_answer(parallel) && wk_comm_size(parallel->comm) > 1) {
        sum_gradients(parallel, NULL, NULL);
    }
    return end(call);
}

/* Shares of a batch */

double wk_data_parallel_share(wk_data_parallel *parallel, double weight) {
    frame call = begin("data_parallel_share", WKI_CALLER);
    double total = 0;
    if (can_answer(parallel)) {
        int size = wk_comm_size(parallel->comm);
        check_share(weight, "weight");
        double *weights = wki_scope_alloc((size_t)size, sizeof *weights);
        wki_comm_exchange(parallel->comm, "the shares of a batch", weights, &weight, sizeof weight);
        for (int rank = 0; rank < size && !wk_error(); rank++) {
            total += weights[rank];
        }
    }
    return end(call) || total == 0 ? 0 : weight / total;
}

wk_tensor *wk_data_parallel_loss(wk_data_parallel *parallel, wk_tensor *loss, double share) {
    frame call = begin("data_parallel_loss", WKI_CALLER);
    wk_tensor *total = NULL;
    if (can_answer(parallel)) {
        check_share(share, "share");
        wk_tensor *own = wk_to_dtype(wk_detach(loss), WK_F64);
        total =
            wk_allreduce_(parallel->comm, share == 0 ? wk_zeros_like(own) : wk_mul_scalar(own, share), WK_REDUCE_SUM);
    }
    total = wk_scope_end(call.scope, total);
    wki_leave(call.entered);
    return total;
}
