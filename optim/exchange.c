/* Putting the ranks' parts of tensors together: the parameters after each step, and the state for a save.
 *
 * All goes through one buffer of bounded size. In each round every rank packs its next rows into its slice of it, one
 * allgather fills the rest, and one pass unpacks it, however many tensors there are. */
#include <wick/views.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/hash.h"
#include "core/runtime/scope.h"
#include "core/state/region.h"
#include "core/tensor/dtype.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

typedef struct {
    const wki_shard *shard;
    wki_array own;
    wki_array whole; /* absent on a rank that does not want it */
} transfer;

/* Some rows of one rank's part of a tensor, and where in that rank's slice they travel. */
typedef struct {
    const transfer *of;
    int rank;
    int64_t round, offset, first_row;
    wki_region packed; /* only its shape and strides */
} segment;

typedef struct {
    const wki_sharding *sharding;
    wk_device device;
    bool to_host; /* the wholes are copies in the host's memory, and so need this rank's parts too */

    /* Of the transfers of one dtype. */
    wk_dtype dtype;
    segment *segments;
    size_t count, capacity;
    int64_t rounds;
} exchange;

static void add_segments(exchange *e, int rank, const transfer *transfers, size_t count) {
    int64_t room = e->sharding->round_bytes / e->sharding->size / (int64_t)wk_dtype_size(e->dtype);
    int64_t round = 0;
    int64_t offset = 0;
    for (const transfer *t = transfers; t < transfers + count; t++) {
        wki_row_range rows =
            t->own.dtype == e->dtype ? wki_rows_of(t->shard, rank, e->sharding->size) : (wki_row_range){0, 0};
        while (rows.begin < rows.end && !wki_reserve(&e->segments, &e->capacity, e->count + 1, sizeof *e->segments)) {
            wk_ints shape = t->shard->shape;
            int64_t row_elements = wki_shape_count(shape) / shape.v[t->shard->dim];
            if (offset > 0 && offset + row_elements > room) {
                round++;
                offset = 0;
            }
            /* A row that is longer than the room has a round to itself. */
            int64_t fitting = row_elements < room ? (room - offset) / row_elements : 1;
            int64_t taken = fitting < rows.end - rows.begin ? fitting : rows.end - rows.begin;
            shape.v[t->shard->dim] = taken;
            e->segments[e->count++] =
                (segment){t, rank, round, offset, rows.begin, wki_host_region(NULL, shape, e->dtype)};
            e->rounds = round < e->rounds ? e->rounds : round + 1;
            offset += taken * row_elements;
            rows.begin += taken;
        }
    }
}

static wki_array offset_array(wki_array array, const segment *s, int64_t elements) {
    array.data = (char *)array.data + elements * (int64_t)wk_dtype_size(array.dtype);
    array.sizes = s->packed.shape.v;
    return array;
}

/* Copies a round's segments into this rank's slice of the buffer, or out of all slices. */
static void move_segments(const exchange *e, int64_t round, const wk_tensor *buffer, bool packs) {
    wki_map_job *jobs = wk_error() ? NULL : wki_alloc_array(e->count, sizeof *jobs);
    if (!jobs) {
        return;
    }
    wki_array all = wki_array_of(buffer);
    size_t count = 0;
    for (const segment *s = e->segments; s < e->segments + e->count; s++) {
        bool is_own = s->rank == e->sharding->rank;
        if (s->round != round || (packs ? !is_own : is_own && !e->to_host)) {
            continue;
        }
        const transfer *t = s->of;
        wki_array packed = {all.data, NULL, s->packed.strides.v, s->packed.shape.n, e->dtype, false};
        packed = offset_array(packed, s, all.sizes[0] / e->sharding->size * s->rank + s->offset);
        wki_array tensor = packs ? t->own : t->whole;
        int64_t row = s->first_row - (packs ? t->shard->own_begin : 0);
        tensor = offset_array(tensor, s, row * tensor.strides[t->shard->dim]);
        jobs[count++] = (wki_map_job){packs ? packed : tensor, {packs ? tensor : packed}, wki_compute_dtype(e->dtype)};
    }
    wki_backend_for(wk_device_of(buffer))->map(WKI_FORMULA_COPY, 0, jobs, count);
    wki_free(jobs);
}

static void run_round(const exchange *e, int64_t round, bool wants_wholes) {
    int64_t length = 0;
    for (const segment *s = e->segments; s < e->segments + e->count; s++) {
        int64_t end = s->round == round ? s->offset + wki_shape_count(s->packed.shape) : 0;
        length = end > length ? end : length;
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor *all = wk_empty(WK_INTS(length * e->sharding->size), e->dtype, e->device);
    /* Zeros, because a slice that is not full travels whole. */
    wk_tensor *mine = wk_zero_(wk_slice(all, 0, length * e->sharding->rank, length * (e->sharding->rank + 1), 1));
    move_segments(e, round, all, true);
    if (!e->sharding->allgather(e->sharding->comm, all, mine) && wants_wholes) {
        move_segments(e, round, e->to_host ? wk_to_device(all, WK_CPU) : all, false);
    }
    wk_scope_end(scope, NULL);
}

/* The ranks have agreed on the transfers. One that has failed since then still tells the others. */
static wk_status run_transfers(const wk_optimizer *self, const transfer *transfers, size_t count, bool to_host) {
    static const wk_dtype dtypes[] = {WK_F32, WK_F64, WK_BF16};
    exchange e = {&self->sharding, wk_device_of(self->parameters[0]), .to_host = to_host};
    for (size_t d = 0; d < sizeof dtypes / sizeof *dtypes && !wk_error(); d++) {
        e.dtype = dtypes[d];
        e.count = 0;
        e.rounds = 0;
        for (int rank = 0; rank < self->sharding.size; rank++) {
            add_segments(&e, rank, transfers, count);
        }
        for (int64_t round = 0; round < e.rounds && !wk_error(); round++) {
            run_round(&e, round, wki_array_present(&transfers->whole));
        }
    }
    wki_free(e.segments);
    if (wk_error()) {
        self->sharding.abandon(self->sharding.comm);
    }
    return wk_error();
}

static uint64_t mix_tensor(uint64_t hash, const wk_tensor *t) {
    wki_array array = wki_array_of(t);
    hash = wki_hash_add(wki_hash_add(hash, array.dtype), (uint64_t)array.rank);
    for (int d = 0; d < array.rank; d++) {
        hash = wki_hash_add(hash, (uint64_t)array.sizes[d]);
    }
    return hash;
}

uint64_t wki_fingerprint_of(const wk_optimizer *optimizer) {
    uint64_t hash = 1;
    for (size_t g = 0; g < optimizer->group_count; g++) {
        hash = wki_hash_add(hash, optimizer->groups[g]->end);
        for (const char *letter = optimizer->groups[g]->rule->name; *letter; letter++) {
            hash = wki_hash_add(hash, (unsigned char)*letter);
        }
    }
    for (size_t i = 0; i < optimizer->count; i++) {
        hash = mix_tensor(hash, optimizer->parameters[i]);
    }
    return hash;
}

/* All that decides which elements of a parameter each rank sends. */
static uint64_t mix_parameter(uint64_t hash, const wk_optimizer *self, size_t index) {
    const wki_shard *shard = &self->shards[index];
    hash = wki_hash_add(mix_tensor(wki_hash_add(hash, index), self->parameters[index]), (uint64_t)shard->owner);
    return wki_hash_add(wki_hash_add(hash, (uint64_t)shard->first), (uint64_t)shard->group_elements);
}

wk_status wki_agree_on_step(const wk_optimizer *optimizer, const size_t *indices, size_t count) {
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i++) {
        hash = mix_parameter(hash, optimizer, indices[i]);
    }
    return optimizer->sharding.agree(optimizer->sharding.comm, "the sharded parameters that have gradients", hash);
}

wk_status wki_exchange_parameters(const wk_optimizer *optimizer, const size_t *indices, size_t count) {
    transfer *transfers = wk_error() ? NULL : wki_scope_alloc(count, sizeof *transfers);
    for (size_t i = 0; transfers && i < count; i++) {
        wki_array whole = wki_array_of(optimizer->parameters[indices[i]]);
        transfers[i] = (transfer){&optimizer->shards[indices[i]],
                                  wki_own_array(wki_partial_shard(optimizer, indices[i]), whole), whole};
    }
    return run_transfers(optimizer, transfers, transfers ? count : 0, false);
}

/* Makes all state, and on rank 0 room for the wholes. Returns the number of transfers. */
static size_t list_state(wk_optimizer *self, transfer *transfers, wk_tensor **wholes, uint64_t *hash) {
    size_t count = 0;
    for (size_t g = 0; g < self->group_count; g++) {
        const wki_group *group = self->groups[g];
        for (size_t i = group->first; i < group->end && !wki_ready_state(self, group, i, wki_needed_state(group));
             i++) {
            const wki_shard *shard = &self->shards[i];
            for (size_t k = 0; k < WKI_MAX_STATE && shard->dim >= 0; k++) {
                const wk_tensor *own = self->slots[i].state[k];
                if (!own) {
                    continue;
                }
                if (!wki_ints_equal(wk_shape(own), shard->own_shape) || !wki_on_one_device(own, self->parameters[0])) {
                    wki_fail(WK_ERROR_SHAPE,
                             "the %s of parameter %zu has been changed in place, or is on another device",
                             group->rule->state_names[k], i);
                }
                wk_tensor *whole = self->sharding.rank == 0 ? wk_empty(shard->shape, wk_dtype_of(own), WK_CPU) : NULL;
                wholes[i * WKI_MAX_STATE + k] = whole;
                transfers[count++] = (transfer){shard, wki_array_of(own), wki_array_of(whole)};
                *hash = wki_hash_add(mix_parameter(*hash, self, i), k);
            }
        }
    }
    return count;
}

wk_status wki_consolidated_state(wk_optimizer *optimizer, wk_state *state, const char *prefix) {
    wk_scope scope = wk_scope_begin();
    transfer *transfers = wki_scope_alloc(optimizer->count, WKI_MAX_STATE * sizeof *transfers);
    wk_tensor **wholes = wki_scope_alloc(optimizer->count, WKI_MAX_STATE * sizeof *wholes);
    uint64_t hash = 1;
    size_t count = transfers && wholes ? list_state(optimizer, transfers, wholes, &hash) : 0;
    if (!optimizer->sharding.agree(optimizer->sharding.comm, "the sharded optimizer's state", hash) &&
        !run_transfers(optimizer, transfers, count, true)) {
        wki_optimizer_state(optimizer, state, prefix, wholes);
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}
