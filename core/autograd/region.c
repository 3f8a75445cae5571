/* Activation checkpointing.
 *
 * The function's first run records its graph as usual, so gradients reach whatever it used, parameters included; only
 * the tensors that it made, and that its nodes save, are let go. Backward runs it again for those tensors alone, and
 * throws the second graph away. That is right only if they come out the same, so each one's hash is compared. The log
 * of outside tensors that were read is for the message: it refuses before backward starts, and names the writer. */
#include "core/autograd/region.h"

#include <pthread.h>

#include "core/autograd/history.h"
#include "core/runtime/allocator.h"
#include "core/runtime/site.h"

typedef struct {
    wki_version *version;
    uint64_t value, rebinds;
    wk_ints shape;
} outside_read;

struct wki_region {
    wki_refcount references;
    /* Over the slots' tensors, for passes on several threads. It is recursive, because it is held over a run. */
    pthread_mutex_t lock;
    wk_tensor_fn function;
    void *user;
    wk_dtype autocast;
    wki_node *inputs; /* in no graph: it saves them, with their edges, and its attributes say which required grad */
    wki_saved_slot *slots;
    size_t slot_count, slot_capacity;
    outside_read *reads;
    size_t read_count, read_capacity;
    wki_draw *draws;
    size_t draw_count, draw_capacity;
};

/* One run of a region's function. Runs nest. */
typedef struct run {
    struct run *outer;
    wki_region *region;
    wk_tensors inputs;
    uint64_t era;
    bool is_second, has_strayed;
    size_t next_slot, next_draw;
} run;

static WKI_THREAD_LOCAL run *current;

static const wki_op inputs_op = {.name = "activation_checkpoint"};

static bool is_outside(const run *r, const wk_tensor *t) {
    return t->version->era < r->era || t->storage->era < r->era;
}

static void release_region(void *object) {
    wki_region *region = object;
    if (!wki_count_down(&region->references)) {
        return;
    }
    for (size_t i = 0; i < region->slot_count; i++) {
        wki_version_unref(region->slots[i].version);
        wki_digest_drop(&region->slots[i].digest);
        wki_unref(region->slots[i].tensor);
    }
    for (size_t i = 0; i < region->read_count; i++) {
        wki_version_unref(region->reads[i].version);
    }
    wki_node_unref(region->inputs);
    pthread_mutex_destroy(&region->lock);
    wki_free(region->slots);
    wki_free(region->reads);
    wki_free(region->draws);
    wki_free(region);
}

bool wki_region_is_open(void) {
    return current != NULL;
}

static run *second_run(void) {
    run *r = current;
    while (r && !r->is_second) {
        r = r->outer;
    }
    return r;
}

bool wk_is_recomputing(void) {
    return second_run() != NULL;
}

/* The inputs are saved tensors, and are checked as such. */
static bool is_watched(const run *r, const wki_version *version) {
    for (size_t i = 0; i < r->inputs.n; i++) {
        if (r->inputs.v[i] && r->inputs.v[i]->version == version) {
            return true;
        }
    }
    for (size_t i = 0; i < r->region->read_count; i++) {
        if (r->region->reads[i].version == version) {
            return true;
        }
    }
    return false;
}

wk_status wki_region_note_read(const wk_tensor *t) {
    for (run *r = current; r && !r->is_second && is_outside(r, t); r = r->outer) {
        wki_region *region = r->region;
        if (is_watched(r, t->version)) {
            continue;
        }
        if (wki_reserve(&region->reads, &region->read_capacity, region->read_count + 1, sizeof(outside_read))) {
            return wk_error();
        }
        region->reads[region->read_count++] =
            (outside_read){wki_version_ref(t->version), t->version->value, t->version->rebinds, *wki_shape(t)};
    }
    return WK_OK;
}

wk_status wki_region_check_recorded_write(const wk_tensor *t) {
    if (!current || !is_outside(current, t)) {
        return WK_OK;
    }
    return wki_fail(WK_ERROR_IN_PLACE,
                    "a function under wk_activation_checkpoint runs twice, so it cannot record a write to a tensor "
                    "from outside (shape %s). Clone it first.",
                    wki_shape_text(t).text);
}

bool wki_region_skips_write(const wk_tensor *t) {
    const run *r = second_run();
    return r && is_outside(r, t);
}

bool wki_region_replay_draw(wki_draw *draw) {
    run *r = second_run();
    if (!r) {
        return false;
    }
    r->has_strayed = r->has_strayed || r->next_draw == r->region->draw_count;
    *draw = r->has_strayed ? (wki_draw){0, 0} : r->region->draws[r->next_draw++];
    return true;
}

wk_status wki_region_note_draw(wki_draw draw) {
    for (run *r = current; r && !r->is_second; r = r->outer) {
        wki_region *region = r->region;
        if (wki_reserve(&region->draws, &region->draw_capacity, region->draw_count + 1, sizeof draw)) {
            return wk_error();
        }
        region->draws[region->draw_count++] = draw;
    }
    return WK_OK;
}

wk_status wki_region_reserve_slots(size_t count) {
    for (run *r = current; r && !r->is_second && !wk_error(); r = r->outer) {
        wki_region *region = r->region;
        wki_reserve(&region->slots, &region->slot_capacity, region->slot_count + count, sizeof(wki_saved_slot));
    }
    return wk_error();
}

/* A tensor from outside every run exists anyway, and stays with its node. */
void wki_region_take(wki_saved *saved) {
    wk_tensor *t = saved->tensor;
    run *maker = current;
    while (maker && is_outside(maker, t)) {
        maker = maker->outer;
    }
    if (!maker) {
        return;
    }
    wki_region *region = maker->region;
    if (!maker->is_second) {
        wki_digest digest;
        if (wki_digest_take(&digest, t)) {
            return; /* the node keeps the tensor */
        }
        region->slots[region->slot_count] = (wki_saved_slot){.shape = *wki_shape(t),
                                                             .version = wki_version_ref(t->version),
                                                             .saved_version = saved->version,
                                                             .digest = digest};
        wki_count_up(&region->references);
        saved->region = region;
        saved->slot = region->slot_count++;
        saved->tensor = NULL;
        wki_unref(t);
        return;
    }
    wki_saved_slot *slot = maker->next_slot < region->slot_count ? &region->slots[maker->next_slot++] : NULL;
    if (!slot || !wki_same_shape(&slot->shape, wki_shape(t)) || !wki_digest_matches(&slot->digest, t)) {
        maker->has_strayed = true;
    } else if (!slot->is_released && !slot->tensor) {
        slot->tensor = wki_ref(t);
    }
}

const wki_saved_slot *wki_region_slot(const wki_region *region, size_t slot) {
    return &region->slots[slot];
}

void wki_region_release_slot(wki_region *region, size_t slot) {
    pthread_mutex_lock(&region->lock);
    wk_tensor *t = region->slots[slot].tensor;
    region->slots[slot].tensor = NULL;
    region->slots[slot].is_released = true;
    pthread_mutex_unlock(&region->lock);
    wki_unref(t);
    release_region(region);
}

wk_status wki_region_check(wki_region *region) {
    for (size_t i = 0; i < region->read_count; i++) {
        const outside_read *read = &region->reads[i];
        if (read->version->value != read->value) {
            return wki_fail_overwritten("a tensor", &read->shape, "read under activation_checkpoint", read->version);
        }
        if (read->version->rebinds != read->rebinds) {
            return wk_error_set(WK_ERROR_VERSION,
                                "backward(): a tensor, shape %s, was read under activation_checkpoint and then given "
                                "other data by set_data.",
                                wki_ints_text(read->shape).text);
        }
    }
    return wki_check_saved(region->inputs);
}

static wk_tensor *run_function(run *r) {
    run *interrupted = current;
    r->era = wki_begin_era();
    current = r;
    wki_site site = wki_suspend();
    bool was_enabled = wk_set_grad_enabled(true);
    wk_dtype autocast = wk_set_autocast(r->region->autocast);
    wk_tensor *result = r->region->function(r->inputs, r->region->user);
    wk_set_autocast(autocast);
    wk_set_grad_enabled(was_enabled);
    wki_resume(site);
    current = interrupted;
    return wki_check_argument(result, "the function's result") ? NULL : result;
}

/* What the ops save depends on which inputs require grad. A view made with gradients off does, and has no edge; any
 * history will do for it, since the second graph is never walked. */
static wk_tensor *unpack_input(wki_node *inputs, size_t i) {
    wk_tensor *t = wki_unpack(inputs, i, true);
    if (t && !t->history.node && ((const bool *)inputs->attributes)[i] && (t = wki_alias(t, &t->geometry)) != NULL) {
        wki_set_history(t, inputs, 0);
    }
    return t;
}

static wk_status run_again(wki_region *region) {
    size_t count = region->inputs->input_count;
    wk_tensor **inputs = wki_region_check(region) ? NULL : wki_scope_alloc(count, sizeof *inputs);
    for (size_t i = 0; inputs && i < count; i++) {
        inputs[i] = unpack_input(region->inputs, i);
    }
    if (wk_error()) {
        return wk_error();
    }
    run second = {.region = region, .inputs = {inputs, count}, .is_second = true};
    const char *path = wki_set_module_path(region->inputs->site.path);
    run_function(&second);
    wki_set_module_path(path);
    if (second.has_strayed || second.next_slot != region->slot_count) {
        wk_error_set(WK_ERROR_AUTOGRAD,
                     "backward(): the function under %s (%s) computed something else when it ran again. What it "
                     "depends on, modes and freezing included, must stay as it is until backward.",
                     wki_site_text(region->inputs->site).text, wki_caller_text(region->inputs->site.caller).text);
    }
    return wk_error();
}

wk_tensor *wki_region_recompute(wki_region *region, size_t slot) {
    pthread_mutex_lock(&region->lock);
    if (!region->slots[slot].tensor) {
        wk_scope scope = wk_scope_begin();
        run_again(region);
        wk_scope_end(scope, NULL);
    }
    for (size_t i = 0; wk_error() && i < region->slot_count; i++) {
        wki_unref(region->slots[i].tensor);
        region->slots[i].tensor = NULL;
    }
    wk_tensor *t = region->slots[slot].tensor;
    region->slots[slot].tensor = NULL;
    pthread_mutex_unlock(&region->lock);
    return wki_adopt(t);
}

static wki_region *new_region(wk_tensor_fn function, wk_tensors inputs, void *user) {
    for (size_t i = 0; i < inputs.n; i++) {
        if (inputs.v[i] && (wki_refresh_history(inputs.v[i]) || wki_region_note_read(inputs.v[i]))) {
            return NULL;
        }
    }
    wki_node *node = wki_node_for(&inputs_op, inputs, 0, NULL, inputs.n * sizeof(bool));
    if (!node || wki_reserve_saved(node, inputs.n)) {
        return NULL;
    }
    for (size_t i = 0; i < inputs.n; i++) {
        ((bool *)node->attributes)[i] = inputs.v[i] && wki_requires_grad(inputs.v[i]);
        if (wki_save(node, inputs.v[i], WKI_SAVED_INPUT, i)) {
            return NULL;
        }
    }
    wki_seal_saved(node);
    wki_region *region = wki_alloc(sizeof *region);
    if (region) {
        *region = (wki_region){.references = 1,
                               .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                               .function = function,
                               .user = user,
                               .autocast = wk_get_autocast(),
                               .inputs = wki_node_ref(node)};
    }
    return wki_scope_own(region, release_region);
}

static wk_tensor *checkpoint(wk_tensor_fn function, wk_tensors inputs, void *user) {
    if (!function || (inputs.n && !inputs.v)) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", function ? "list of inputs" : "function");
        return NULL;
    }
    if (wk_error()) {
        return NULL;
    }
    if (!wk_is_grad_enabled()) {
        wki_site site = wki_suspend();
        wk_tensor *result = function(inputs, user);
        wki_resume(site);
        return wki_check_argument(result, "the function's result") ? NULL : result;
    }
    wki_region *region = new_region(function, inputs, user);
    if (!region) {
        return NULL;
    }
    run first = {.outer = current, .region = region, .inputs = inputs};
    wk_tensor *result = run_function(&first);
    /* A later write to a tensor from the first run does no harm, since the second run makes its own. */
    for (size_t i = 0; i < region->slot_count; i++) {
        wki_saved_slot *slot = &region->slots[i];
        if (slot->version->value == slot->saved_version) {
            wki_version_unref(slot->version);
            slot->version = NULL;
        }
    }
    return result;
}

wk_tensor *wk_activation_checkpoint(wk_tensor_fn fn, wk_tensors inputs, void *user) {
    bool entered = wki_enter("activation_checkpoint", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_tensor *result = wk_scope_end(scope, checkpoint(fn, inputs, user));
    wki_leave(entered);
    return result;
}
