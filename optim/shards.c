/* Dividing an optimizer's parameters among ranks. The division depends on shapes alone, so all ranks find the same. */
#include "optim/shards.h"

#include <wick/views.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/state/region.h"
#include "optim/optimizer.h"
#include "optim/parameters.h"

/* The row at which rank's share of the group begins. */
static int64_t first_row(const wki_shard *shard, int rank, int size) {
    int64_t rows = shard->shape.v[shard->dim];
    int64_t row_elements = wki_shape_count(shard->shape) / rows;
    int64_t cut = shard->group_elements / size * rank + shard->group_elements % size * rank / size;
    int64_t row = (cut - shard->first + row_elements / 2) / row_elements;
    return row < 0 ? 0 : row < rows ? row : rows;
}

wki_row_range wki_rows_of(const wki_shard *shard, int rank, int size) {
    if (shard->dim < 0) {
        return (wki_row_range){0, 0};
    }
    if (shard->owner >= 0) {
        return (wki_row_range){0, shard->owner == rank ? shard->shape.v[shard->dim] : 0};
    }
    wki_row_range rows = {first_row(shard, rank, size), first_row(shard, rank + 1, size)};
    return rows.begin < rows.end ? rows : (wki_row_range){0, 0};
}

/* The first that has a row for each rank, which keeps a part's elements together, or else the longest. */
static int dim_to_cut(wk_ints shape, int size) {
    int dim = wki_shape_count(shape) > 0 && shape.n > 0 ? 0 : -1;
    for (int d = 1; dim >= 0 && d < shape.n && shape.v[dim] < size; d++) {
        dim = shape.v[d] > shape.v[dim] ? d : dim;
    }
    return dim;
}

/* Gives a whole tensor to the first of the ranks that have the fewest elements in whole tensors. */
static int find_owner(wk_optimizer *self, int64_t elements) {
    int best = 0;
    for (int rank = 1; rank < self->sharding.size; rank++) {
        best = self->loads[rank] < self->loads[best] ? rank : best;
    }
    self->loads[best] += elements;
    return best;
}

static void shard_group(wk_optimizer *self, const wki_group *group) {
    int64_t elements = 0;
    for (size_t i = group->first; i < group->end; i++) {
        wki_shard *shard = &self->shards[i];
        wk_ints shape = wk_shape(self->parameters[i]);
        *shard = (wki_shard){shape, dim_to_cut(shape, self->sharding.size), -1, elements, .own_shape = shape};
        if (group->rule->needs_whole_tensors) {
            shard->owner = find_owner(self, wki_shape_count(shape));
        }
        elements += shard->dim < 0 ? 0 : wki_shape_count(shape);
    }
    for (size_t i = group->first; i < group->end; i++) {
        wki_shard *shard = &self->shards[i];
        shard->group_elements = elements;
        if (shard->dim >= 0) {
            wki_row_range own = wki_rows_of(shard, self->sharding.rank, self->sharding.size);
            shard->own_begin = own.begin;
            shard->own_shape.v[shard->dim] = own.end - own.begin;
        }
    }
}

void wki_shard_last_group(wk_optimizer *optimizer) {
    shard_group(optimizer, optimizer->groups[optimizer->group_count - 1]);
}

const wki_shard *wki_partial_shard(const wk_optimizer *optimizer, size_t index) {
    const wki_shard *shard = optimizer->shards ? &optimizer->shards[index] : NULL;
    return shard && shard->dim >= 0 && shard->own_shape.v[shard->dim] < shard->shape.v[shard->dim] ? shard : NULL;
}

wki_array wki_own_array(const wki_shard *shard, wki_array whole) {
    if (shard) {
        whole.data =
            (char *)whole.data + shard->own_begin * whole.strides[shard->dim] * (int64_t)wk_dtype_size(whole.dtype);
        whole.sizes = shard->own_shape.v;
    }
    return whole;
}

wk_tensor *wki_own_view(const wki_shard *shard, wk_tensor *whole) {
    if (!shard) {
        return whole;
    }
    return wk_slice(wk_detach(whole), shard->dim, shard->own_begin, shard->own_begin + shard->own_shape.v[shard->dim],
                    1);
}

wk_status wki_check_shard(const wk_optimizer *optimizer, size_t index) {
    if (optimizer->shards && !wki_ints_equal(optimizer->shards[index].shape, wk_shape(optimizer->parameters[index]))) {
        return wki_fail(WK_ERROR_SHAPE, "parameter %zu had shape %s when it was sharded, and now has %s", index,
                        wki_ints_text(optimizer->shards[index].shape).text,
                        wki_ints_text(wk_shape(optimizer->parameters[index])).text);
    }
    return WK_OK;
}

/* This rank's part of each tensor of state that others have a part of, WKI_MAX_STATE for each parameter. */
static wk_tensor **copy_own_state(const wk_optimizer *self) {
    wk_tensor **parts = wki_scope_alloc(self->count, WKI_MAX_STATE * sizeof *parts);
    for (size_t i = 0; parts && i < self->count * WKI_MAX_STATE && !wk_error(); i++) {
        const wki_shard *shard = wki_partial_shard(self, i / WKI_MAX_STATE);
        wk_tensor *state = self->slots[i / WKI_MAX_STATE].state[i % WKI_MAX_STATE];
        if (state && !wki_is_sole_owner(state)) {
            wki_fail(WK_ERROR_ARGUMENT, "the optimizer's state is in use. Free the wk_state that lists it first.");
        } else if (state && shard) {
            parts[i] = wk_clone(wki_own_view(shard, state));
        }
    }
    return parts;
}

wk_status wki_optimizer_shard(wk_optimizer *optimizer, wki_sharding sharding) {
    wki_free(optimizer->loads);
    optimizer->loads = wki_alloc_zeroed((size_t)sharding.size, sizeof *optimizer->loads);
    if (!optimizer->loads ||
        wki_reserve(&optimizer->shards, &optimizer->shard_capacity, optimizer->count, sizeof *optimizer->shards)) {
        return wk_error();
    }
    optimizer->sharding = sharding;
    for (size_t g = 0; g < optimizer->group_count; g++) {
        shard_group(optimizer, optimizer->groups[g]);
    }
    wk_scope scope = wk_scope_begin();
    wk_tensor **parts = copy_own_state(optimizer);
    for (size_t i = 0; parts && i < optimizer->count * WKI_MAX_STATE && !wk_error(); i++) {
        wki_slot *slot = &optimizer->slots[i / WKI_MAX_STATE];
        slot->is_private = false;
        if (parts[i]) {
            wki_unref(slot->state[i % WKI_MAX_STATE]);
            slot->state[i % WKI_MAX_STATE] = wki_ref(parts[i]);
        }
    }
    wk_scope_end(scope, NULL);
    if (wk_error()) {
        wki_free(optimizer->shards);
        optimizer->shards = NULL;
        optimizer->shard_capacity = 0;
    }
    return wk_error();
}
