/* Fingerprints of tensor lists, and broadcasting many tensors in few messages. */
#include "dist/replicas.h"

#include <wick/device.h>

#include "core/autograd/accumulator.h"
#include "core/runtime/allocator.h"
#include "core/runtime/hash.h"
#include "dist/transfer.h"

uint64_t wki_fingerprint_tensors(uint64_t fingerprint, wk_tensors tensors) {
    fingerprint = wki_hash_add(fingerprint, tensors.n);
    for (size_t i = 0; i < tensors.n; i++) {
        const wk_tensor *t = tensors.v[i];
        const uint64_t kind[] = {t->dtype, t->storage->device.type, t->wants_grad, (uint64_t)wki_rank(t)};
        for (size_t k = 0; k < sizeof kind / sizeof *kind; k++) {
            fingerprint = wki_hash_add(fingerprint, kind[k]);
        }
        wki_geometry layout = t->wants_grad ? wki_grad_layout_for(&t->geometry) : wki_row_major(wki_shape(t));
        for (int d = 0; d < wki_rank(t); d++) {
            fingerprint = wki_hash_add(fingerprint, (uint64_t)layout.shape.v[d]);
            fingerprint = wki_hash_add(fingerprint, layout.shape.v[d] > 1 ? (uint64_t)layout.strides[d] : 0);
        }
    }
    return fingerprint;
}

static size_t packed_bytes(const wk_tensor *t) {
    size_t bytes = (size_t)wki_numel(wki_shape(t)) * wk_dtype_size(t->dtype);
    return (bytes + WKI_ALIGNMENT - 1) / WKI_ALIGNMENT * WKI_ALIGNMENT;
}

/* The tensors, which are on one device, travel as bytes, so their dtypes may differ. */
static void broadcast_piece(wk_comm *comm, wk_tensors piece, size_t bytes, int root) {
    bool is_root = wk_comm_rank(comm) == root;
    wk_tensor *packed = wk_zeros(WK_INTS((int64_t)bytes), WK_U8, piece.v[0]->storage->device);
    wki_geometry *places = wki_scope_alloc(piece.n, sizeof *places);
    wki_map_job *jobs = wki_scope_alloc(piece.n, sizeof *jobs);
    if (wk_error()) {
        return;
    }
    for (size_t i = 0, offset = 0; i < piece.n; offset += packed_bytes(piece.v[i++])) {
        places[i] = wki_row_major(wki_shape(piece.v[i]));
        places[i].offset = (int64_t)offset;
        wki_array place = wki_array_as(packed, &places[i]);
        wki_array own = wki_array_of(piece.v[i]);
        place.dtype = own.dtype;
        jobs[i] = is_root ? wki_copy_job(place, own) : wki_copy_job(own, place);
    }
    const wki_backend *backend = packed->storage->backend;
    if ((is_root && backend->map(WKI_FORMULA_COPY, 0, jobs, piece.n)) ||
        wki_transfer_wait(
            wki_transfer_start(comm, &(wki_collective){WKI_BROADCAST, packed, packed, WK_REDUCE_SUM, root})) ||
        wk_error()) {
        return;
    }
    if (!is_root) {
        backend->map(WKI_FORMULA_COPY, 0, jobs, piece.n);
    }
    for (size_t i = 0; i < piece.n; i++) {
        wki_bump_version(piece.v[i]);
    }
}

wk_status wki_broadcast_tensors(wk_comm *comm, wk_tensors tensors, int root, size_t piece_bytes) {
    for (size_t first = 0, end = 0; first < tensors.n && !wk_error(); first = end) {
        wk_device device = tensors.v[first]->storage->device;
        size_t bytes = 0;
        do {
            bytes += packed_bytes(tensors.v[end++]);
        } while (end < tensors.n && bytes < piece_bytes && wk_device_equal(tensors.v[end]->storage->device, device));
        wk_scope scope = wk_scope_begin();
        broadcast_piece(comm, (wk_tensors){tensors.v + first, end - first}, bytes, root);
        wk_scope_end(scope, NULL);
    }
    if (wk_error()) {
        wk_comm_abort(comm, NULL);
    }
    return wk_error();
}
