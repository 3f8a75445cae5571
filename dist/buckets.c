/* Laying gradients out in buckets, moving them in as backward finishes them, and summing each bucket in place. */
#include "dist/buckets.h"

#include <stdlib.h>
#include <wick/device.h>

#include "core/autograd/accumulator.h"
#include "core/autograd/history.h"
#include "core/runtime/allocator.h"
#include "dist/transfer.h"

/* The first bucket is small, so that sending starts early in backward. */
enum { FIRST_BUCKET_BYTES = 1 << 20 };

typedef struct {
    wk_tensor *parameter;
    size_t index;          /* in the list of parameters */
    wki_geometry geometry; /* in the bucket, with the parameter's order of dimensions */
    wk_tensor *place;      /* those elements, with a version counter of their own */
    bool is_used;
} slot;

typedef struct {
    slot *slots;
    size_t count;
    int64_t length;
    wk_dtype dtype;
    wk_device device;
    wk_tensor *flat;
    wki_transfer *transfer;
} bucket;

struct wki_buckets {
    wki_pass_watcher watcher;
    slot *slots;
    bucket *buckets;
    size_t slot_count, count;
    wki_map_job *jobs; /* room for one for each slot */

    /* The pass under way. */
    wk_comm *comm;    /* NULL if it only accumulates */
    size_t filled;    /* buckets */
    size_t finished;  /* slots of the next bucket */
    size_t completed; /* sums */
};

/* The plan */

/* Takes from `rest`, from the back, the parameters of one dtype and device that fit. */
static void plan_bucket(wki_buckets *self, wk_tensor **rest, size_t end, size_t most_bytes) {
    const wk_tensor *last = rest[end - 1];
    bucket *b = &self->buckets[self->count++];
    *b = (bucket){.slots = self->slots + self->slot_count, .dtype = last->dtype, .device = last->storage->device};
    size_t size = wk_dtype_size(b->dtype);
    int64_t alignment = (int64_t)(WKI_ALIGNMENT / size);
    for (size_t i = end; i-- > 0 && (b->count == 0 || (size_t)b->length * size < most_bytes);) {
        wk_tensor *p = rest[i];
        if (p && p->dtype == b->dtype && wk_device_equal(p->storage->device, b->device)) {
            slot *s = &b->slots[b->count++];
            *s = (slot){.parameter = p, .index = i, .geometry = wki_grad_layout_for(&p->geometry)};
            s->geometry.offset = b->length;
            b->length += (wki_numel(wki_shape(p)) + alignment - 1) / alignment * alignment;
            rest[i] = NULL;
        }
    }
    self->slot_count += b->count;
}

/* A bucket is done when its earliest parameter is. */
static int by_time_of_filling(const void *left, const void *right) {
    const bucket *a = left;
    const bucket *b = right;
    size_t first_of_a = a->slots[a->count - 1].index;
    size_t first_of_b = b->slots[b->count - 1].index;
    return (first_of_a < first_of_b) - (first_of_a > first_of_b);
}

static void look(wki_pass_watcher *watcher, const wki_graph *graph);

wki_buckets *wki_buckets_new(wk_tensors parameters, size_t bucket_bytes) {
    wki_buckets *self = wki_alloc_zeroed(1, sizeof *self);
    if (!self) {
        return NULL;
    }
    self->watcher.look = look;
    self->slots = wki_alloc_array(parameters.n, sizeof *self->slots);
    self->buckets = wki_alloc_array(parameters.n, sizeof *self->buckets);
    self->jobs = wki_alloc_array(parameters.n, sizeof *self->jobs);
    wk_tensor **rest = wki_scope_alloc(parameters.n, sizeof *rest);
    if (wk_error()) {
        wki_buckets_free(self);
        return NULL;
    }
    for (size_t i = 0; i < parameters.n; i++) {
        rest[i] = parameters.v[i]->wants_grad ? parameters.v[i] : NULL;
    }
    for (size_t end = parameters.n; end > 0; end--) {
        if (rest[end - 1]) {
            bool is_small = self->count == 0 && bucket_bytes > FIRST_BUCKET_BYTES;
            plan_bucket(self, rest, end, is_small ? FIRST_BUCKET_BYTES : bucket_bytes);
        }
    }
    qsort(self->buckets, self->count, sizeof *self->buckets, by_time_of_filling);
    return self;
}

/* Memory */

static void drop_memory(bucket *b) {
    for (size_t i = 0; i < b->count; i++) {
        wki_unref(b->slots[i].place);
        b->slots[i].place = NULL;
    }
    wki_unref(b->flat);
    b->flat = NULL;
}

void wki_buckets_free(wki_buckets *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        drop_memory(&self->buckets[i]);
    }
    wki_free(self->slots);
    wki_free(self->buckets);
    wki_free(self->jobs);
    wki_free(self);
}

/* A gradient that the user has kept past zero_grad must keep its values, as it does in one process. And wk_grad hands
 * out the place itself, so it may have been given other strides or data. */
static bool can_be_reused(const bucket *b) {
    bool can = b->flat != NULL;
    for (size_t i = 0; can && i < b->count; i++) {
        const slot *s = &b->slots[i];
        const wk_tensor *place = s->place;
        bool is_kept = place->references > 1 || place->version->references > 1;
        can = (!is_kept || place == wki_grad_of(s->parameter)) && place->storage == b->flat->storage &&
              place->geometry.offset == s->geometry.offset && wki_same_layout(&place->geometry, &s->geometry) &&
              !wki_requires_grad(place);
    }
    return can;
}

/* The gaps between slots are summed too, and stay zero. */
static void renew_memory(bucket *b) {
    drop_memory(b);
    wk_scope scope = wk_scope_begin();
    b->flat = wki_ref(wk_zeros(WK_INTS(b->length), b->dtype, b->device));
    for (size_t i = 0; i < b->count && !wk_error(); i++) {
        b->slots[i].place = wki_ref(wki_carve(b->flat, &b->slots[i].geometry, b->dtype));
    }
    wk_scope_end(scope, NULL);
    if (wk_error()) {
        drop_memory(b);
    }
}

wki_pass_watcher *wki_buckets_begin(wki_buckets *self) {
    self->comm = NULL;
    self->filled = self->finished = self->completed = 0;
    for (size_t i = 0; i < self->count && !wk_error(); i++) {
        if (!can_be_reused(&self->buckets[i])) {
            renew_memory(&self->buckets[i]);
        }
    }
    return wk_error() ? NULL : &self->watcher;
}

/* Filling and sending */

static wki_transfer *start_sum(wk_comm *comm, wk_tensor *flat) {
    return wki_transfer_start(comm, &(wki_collective){WKI_ALLREDUCE, flat, flat, WK_REDUCE_SUM, 0});
}

void wki_buckets_rehearse(const wki_buckets *self, wk_comm *comm) {
    for (size_t i = 0; i < self->count && !wk_error(); i++) {
        const bucket *b = &self->buckets[i];
        wk_scope scope = wk_scope_begin();
        wk_tensor *stand_in = b->device.type == WK_DEVICE_CPU ? NULL : wk_zeros_like(b->flat);
        if (stand_in) {
            wki_transfer_wait(start_sum(comm, stand_in));
        }
        wk_scope_end(scope, NULL);
    }
    if (wk_error()) {
        wk_comm_abort(comm, NULL);
    }
}

void wki_buckets_send_to(wki_buckets *self, wk_comm *comm) {
    self->comm = comm;
}

/* Copies in the gradients that lie elsewhere, in one pass. Before a sum, it zeroes what this rank has no part in. */
static wk_status move_in(wki_buckets *self, const bucket *b) {
    size_t job_count = 0;
    for (size_t i = 0; i < b->count && !wk_error(); i++) {
        const slot *s = &b->slots[i];
        const wk_tensor *grad = wki_grad_of(s->parameter);
        if (grad && !wki_has_type(grad, &(wki_type){s->geometry.shape, b->dtype, b->device})) {
            wki_fail(WK_ERROR_AUTOGRAD, "the gradient of parameter %zu was given another shape, dtype or device",
                     s->index);
        } else if (self->comm && (!grad || wki_stage_of_grad(s->parameter) == WKI_GRAD_COPY_OF_SUM)) {
            wki_fill_elements(s->place, 0);
        } else if (grad && grad != s->place) {
            self->jobs[job_count++] = wki_copy_job(wki_array_of(s->place), wki_array_of(grad));
        }
    }
    if (job_count > 0 && !wk_error()) {
        b->flat->storage->backend->map(WKI_FORMULA_COPY, 0, self->jobs, job_count);
    }
    return wk_error();
}

static void keep_bucket(wki_buckets *self, const bucket *b) {
    if (move_in(self, b)) {
        return;
    }
    for (size_t i = 0; i < b->count; i++) {
        const slot *s = &b->slots[i];
        if (wki_grad_of(s->parameter)) {
            wki_place_grad(s->parameter, s->place, wki_stage_of_grad(s->parameter));
        }
    }
}

static void send_bucket(wki_buckets *self, bucket *b) {
    move_in(self, b);
    for (size_t i = 0; i < b->count; i++) {
        slot *s = &b->slots[i];
        s->is_used = wki_grad_of(s->parameter) != NULL;
        wki_place_grad(s->parameter, NULL, WKI_GRAD_IN_FLIGHT);
        wki_bump_version(s->place);
    }
    b->transfer = start_sum(self->comm, b->flat);
}

/* A leaf that the graph does not reach is done from the start, so an unused parameter holds up no bucket. */
static bool is_done(const slot *s, const wki_graph *graph) {
    const wki_task *task = wki_graph_find(graph, s->parameter->accumulator);
    return !task || task->is_done;
}

/* MPI moves data only inside its own calls. */
static void drive_transfers(wki_buckets *self) {
    while (self->comm && self->completed < self->filled && !wk_error() &&
           wki_transfer_poll(self->buckets[self->completed].transfer)) {
        self->completed++;
    }
}

static void look(wki_pass_watcher *watcher, const wki_graph *graph) {
    wki_buckets *self = (wki_buckets *)watcher;
    while (self->filled < self->count && !wk_error()) {
        bucket *b = &self->buckets[self->filled];
        while (self->finished < b->count && is_done(&b->slots[self->finished], graph)) {
            self->finished++;
        }
        if (self->finished < b->count) {
            break;
        }
        if (self->comm) {
            send_bucket(self, b);
        } else {
            keep_bucket(self, b);
        }
        self->filled++;
        self->finished = 0;
    }
    drive_transfers(self);
}

void wki_buckets_send_rest(wki_buckets *self, bool *used) {
    for (; self->filled < self->count; self->filled++) {
        send_bucket(self, &self->buckets[self->filled]);
    }
    for (size_t i = 0; i < self->slot_count; i++) {
        used[self->slots[i].index] = self->slots[i].is_used;
    }
}

void wki_buckets_wait(wki_buckets *self) {
    wk_tensor *on_gpu = NULL;
    for (size_t i = 0; i < self->count; i++) {
        bucket *b = &self->buckets[i];
        wki_transfer_wait(b->transfer);
        b->transfer = NULL;
        on_gpu = b->device.type == WK_DEVICE_CPU ? on_gpu : b->flat;
    }
    if (on_gpu) {
        wki_transfer_wait(
            wki_transfer_start(self->comm, &(wki_collective){WKI_SHARE_FAULTS, on_gpu, on_gpu, WK_REDUCE_MAX, 0}));
    }
}

void wki_buckets_hand_out(wki_buckets *self, const bool *used) {
    wki_grad_stage stage = wk_comm_rank(self->comm) == 0 ? WKI_GRAD_SUM : WKI_GRAD_COPY_OF_SUM;
    for (size_t i = 0; i < self->slot_count; i++) {
        const slot *s = &self->slots[i];
        wki_place_grad(s->parameter, used[s->index] ? s->place : NULL, used[s->index] ? stage : WKI_GRAD_OWN);
    }
}
