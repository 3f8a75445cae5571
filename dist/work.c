/* Collectives with a handle. The start makes the op's checks and begins the transfer, and the wait runs the op on the
 * finished result, which records it. While gradients are recorded the transfer goes to a tensor of its own, so the
 * graph never sees values that have no history yet. */
#include "core/autograd/region.h"
#include "core/ops/driver.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"
#include "core/tensor/overlap.h"
#include "dist/collective_op.h"

struct wk_work {
    wki_collective_call collective;
    wki_site site;
    wki_transfer *transfer;
    wk_tensor *in, *out, *result; /* `out` is NULL for a fresh result */
    uint64_t in_version, out_version;
    bool grad_enabled;
};

static uint64_t version_of(const wk_tensor *t) {
    return t ? t->version->value + t->version->rebinds : 0;
}

/* Chooses what is sent, and where it arrives. */
static wk_tensor *prepare(wk_work *work, wki_call *call) {
    if (wki_admit(call)) {
        return NULL;
    }
    wk_tensor *in = work->in, *out = call->outputs[0];
    bool is_direct = wki_is_flat(out) && (!work->out || (!call->recording && !wki_region_is_open()));
    bool is_spoiled = is_direct && in != out && wki_may_overlap(in, out);
    wk_tensor *from = wki_is_flat(in) && !is_spoiled ? in : wki_flat_twin(in, true);
    work->result = wki_ref(is_direct ? out : in == out && from != in ? from : wki_flat_twin(out, false));
    return from;
}

static void free_work(wk_work *work) {
    if (work) {
        wki_unref(work->in);
        wki_unref(work->out);
        wki_unref(work->result);
        wki_free(work);
    }
}

static wk_work *start(const char *name, wki_collective_call c, wk_tensor *in, wk_tensor *out, const void *caller) {
    bool entered = wki_enter(name, caller);
    wk_scope scope = wk_scope_begin();
    wk_work *work = wk_error() ? NULL : wki_alloc(sizeof *work);
    wk_tensor *from = NULL;
    if (work) {
        *work = (wk_work){
            .site = *wki_current_site(), .in = wki_ref(in), .out = wki_ref(out), .grad_enabled = wk_is_grad_enabled()};
    }
    if (work && c.kind != WKI_BARRIER) {
        wki_call call = wki_collective_call_of(&c, &in, c.has_out ? out : NULL, caller);
        from = prepare(work, &call);
    }
    wki_transfer *transfer = wki_begin_collective(&c, work ? work->result : NULL, from);
    if (work && transfer) {
        if (out && work->result == out) {
            wki_bump_version(out);
        }
        work->collective = c;
        work->transfer = transfer;
        work->in_version = version_of(in);
        work->out_version = version_of(out);
    } else {
        free_work(work);
        work = NULL;
    }
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return work;
}

wk_work *wk_allreduce_async_(wk_comm *comm, wk_tensor *self, wk_reduce_op op) {
    return start("allreduce_async_", WKI_COLLECTIVE(comm, WKI_ALLREDUCE, .op = op), self, self, WKI_CALLER);
}

wk_work *wk_allreduce_replicated_async_(wk_comm *comm, wk_tensor *self, wk_reduce_op op) {
    return start("allreduce_replicated_async_", WKI_COLLECTIVE(comm, WKI_ALLREDUCE, .op = op, .is_replicated = true),
                 self, self, WKI_CALLER);
}

wk_work *wk_broadcast_async_(wk_comm *comm, wk_tensor *self, int root) {
    return start("broadcast_async_", WKI_COLLECTIVE(comm, WKI_BROADCAST, .root = root), self, self, WKI_CALLER);
}

wk_work *wk_allgather_async(wk_comm *comm, wk_tensor *out, wk_tensor *t) {
    return start("allgather_async", WKI_COLLECTIVE(comm, WKI_ALLGATHER, .has_out = out != NULL), t, out, WKI_CALLER);
}

wk_work *wk_reduce_scatter_async(wk_comm *comm, wk_tensor *out, wk_tensor *t, wk_reduce_op op) {
    return start("reduce_scatter_async", WKI_COLLECTIVE(comm, WKI_REDUCE_SCATTER, .op = op, .has_out = out != NULL), t,
                 out, WKI_CALLER);
}

wk_work *wk_barrier_async(wk_comm *comm) {
    return start("barrier_async", WKI_COLLECTIVE(comm, WKI_BARRIER), NULL, NULL, WKI_CALLER);
}

bool wk_work_is_completed(wk_work *work) {
    return !work || wki_transfer_poll(work->transfer);
}

static void check_untouched(const wk_tensor *t, uint64_t version) {
    if (version_of(t) != version) {
        wki_site writer = wki_last_writer(t->version);
        wki_fail(WK_ERROR_VERSION,
                 "a tensor, shape %s, was changed by %s (%s) before the wait. Wait first, or clone it.",
                 wki_shape_text(t).text, t->version->rebinds ? "set_data or a write" : wki_site_text(writer).text,
                 wki_caller_text(writer.caller).text);
    }
}

static wk_tensor *finish(wk_work *work) {
    if (!work) {
        wki_fail(WK_ERROR_ARGUMENT, "work_wait(): the handle is NULL");
        return NULL;
    }
    wki_site site = wki_swap_site(work->site);
    wki_transfer_wait(work->transfer);
    check_untouched(work->in, work->in_version);
    check_untouched(work->out, work->out_version);
    wk_tensor *result = NULL;
    if (work->in && !wk_error()) {
        bool grad_enabled = wk_set_grad_enabled(work->grad_enabled);
        work->collective.result = work->result;
        result = wki_run_collective(work->collective, work->in, work->collective.has_out ? work->out : NULL, NULL);
        wk_set_grad_enabled(grad_enabled);
    }
    if (!result && work->out && work->out == work->result) {
        wki_bump_version(work->out);
    }
    wki_restore_site(site);
    free_work(work);
    return result;
}

wk_tensor *wk_work_result(wk_work *work) {
    return finish(work);
}

wk_status wk_work_wait(wk_work *work) {
    wk_scope scope = wk_scope_begin();
    finish(work);
    wk_scope_end(scope, NULL);
    return wk_error();
}
