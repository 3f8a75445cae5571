/* Building a state, and looking into it. */
#include "core/state/list.h"

#include <math.h>
#include <string.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/hash.h"
#include "core/runtime/scope.h"
#include "core/tensor/access.h"

enum { FIRST_SLOT_COUNT = 32 };

char *wki_concat(const char *prefix, const char *rest) {
    char *text = wki_alloc((prefix ? strlen(prefix) : 0) + strlen(rest) + 1);
    if (text) {
        stpcpy(stpcpy(text, prefix ? prefix : ""), rest);
    }
    return text;
}

bool wki_starts_with(const char *text, const char *prefix) {
    return !prefix || strncmp(text, prefix, strlen(prefix)) == 0;
}

wk_state *wk_state_new(void) {
    return wk_error() ? NULL : wki_alloc_zeroed(1, sizeof(wk_state));
}

static void free_entry(wki_entry *entry) {
    if (entry) {
        wki_unref(entry->tensor);
        wki_free(entry->name);
        wki_free(entry->text);
        wki_free(entry->advice);
        wki_free(entry);
    }
}

void wk_state_free(wk_state *state) {
    if (!state) {
        return;
    }
    for (size_t i = 0; i < state->count; i++) {
        free_entry(state->entries[i]);
    }
    for (size_t i = 0; i < state->listener_count; i++) {
        wki_free(state->listeners[i].prefix);
    }
    wki_free(state->entries);
    wki_free(state->slots);
    wki_free(state->listeners);
    wki_free(state);
}

/* The slot that holds `name`, or the empty one where it belongs. */
static wki_entry **slot_for(const wk_state *state, const char *name) {
    uint64_t hash = wki_hash_text(name);
    size_t mask = state->slot_count - 1;
    size_t slot = (size_t)(hash ^ hash >> 32) & mask;
    while (state->slots[slot] && strcmp(state->slots[slot]->name, name) != 0) {
        slot = (slot + 1) & mask;
    }
    return &state->slots[slot];
}

wki_entry *wki_state_find(const wk_state *state, const char *name) {
    return state->count ? *slot_for(state, name) : NULL;
}

static wk_status make_room(wk_state *state) {
    if (2 * (state->count + 1) > state->slot_count) {
        size_t slot_count = state->slot_count ? 2 * state->slot_count : FIRST_SLOT_COUNT;
        wki_entry **slots = wki_alloc_zeroed(slot_count, sizeof *slots);
        if (!slots) {
            return wk_error();
        }
        wki_free(state->slots);
        state->slots = slots;
        state->slot_count = slot_count;
        for (size_t i = 0; i < state->count; i++) {
            *slot_for(state, state->entries[i]->name) = state->entries[i];
        }
    }
    return wki_reserve(&state->entries, &state->capacity, state->count + 1, sizeof *state->entries);
}

/* Raises an error of the public call `call`, which needs no frame otherwise. */
static wk_status refuse(const char *call, wk_status status, const char *name, const char *problem) {
    bool entered = wki_enter(call, NULL);
    if (name) {
        wki_fail(status, "'%s' %s", name, problem);
    } else {
        wki_fail(status, "%s", problem);
    }
    wki_leave(entered);
    return wk_error();
}

static bool accepts(const char *call, const wk_state *state, const char *name) {
    if (!state || !name) {
        refuse(call, WK_ERROR_ARGUMENT, NULL, state ? "the name is NULL" : "the state is NULL");
        return false;
    }
    return !wk_error();
}

/* Appends `model`, whose strings and tensor are borrowed. */
static wk_status add(const char *call, wk_state *state, const char *prefix, const char *name, wki_entry model) {
    wki_entry *entry = accepts(call, state, name) ? wki_alloc(sizeof *entry) : NULL;
    if (!entry) {
        return wk_error();
    }
    *entry = model;
    entry->name = wki_concat(prefix, name);
    entry->tensor = wki_ref(model.tensor);
    entry->text = model.text ? wki_strdup(model.text) : NULL;
    entry->advice = model.advice ? wki_strdup(model.advice) : NULL;
    if (model.is_setting && model.kind != WK_STATE_TEXT) {
        entry->number = &entry->setting;
    }
    if (entry->name && !entry->tensor && !entry->text && !entry->number) {
        refuse(call, WK_ERROR_ARGUMENT, entry->name, "cannot be bound to NULL");
    } else if (entry->name && wki_state_find(state, entry->name)) {
        refuse(call, WK_ERROR_ARGUMENT, entry->name, "is in the state already. Give each owner a prefix of its own.");
    }
    if (!entry->name || wk_error() || make_room(state)) {
        free_entry(entry);
        return wk_error();
    }
    state->entries[state->count++] = entry;
    *slot_for(state, entry->name) = entry;
    return WK_OK;
}

wk_status wk_state_add_tensor(wk_state *state, const char *prefix, const char *name, wk_tensor *tensor) {
    return add("state_add_tensor", state, prefix, name, (wki_entry){.kind = WK_STATE_TENSOR, .tensor = tensor});
}

wk_status wk_state_add_int(wk_state *state, const char *prefix, const char *name, int64_t *value) {
    return add("state_add_int", state, prefix, name, (wki_entry){.kind = WK_STATE_INT, .number = value});
}

wk_status wk_state_add_double(wk_state *state, const char *prefix, const char *name, double *value) {
    return add("state_add_double", state, prefix, name, (wki_entry){.kind = WK_STATE_DOUBLE, .number = value});
}

wk_status wk_state_add_text(wk_state *state, const char *prefix, const char *name, const char *text) {
    return add("state_add_text", state, prefix, name, (wki_entry){.kind = WK_STATE_TEXT, .text = (char *)text});
}

wk_status wki_state_add_live_text(wk_state *state, const char *prefix, const char *name, const char *text,
                                  void (*take)(const char *text, void *owner), void *owner) {
    wki_entry model = {.kind = WK_STATE_TEXT, .text = (char *)text, .take_text = take, .owner = owner};
    return add("state_add_text", state, prefix, name, model);
}

wk_status wki_state_add_part(wk_state *state, const char *prefix, const char *name, wk_tensor *part,
                             wk_ints whole_shape, wk_ints start, const char *advice) {
    wki_entry model = {.kind = WK_STATE_TENSOR,
                       .tensor = part,
                       .advice = (char *)advice,
                       .is_part = true,
                       .whole_shape = whole_shape,
                       .start = start};
    return add("state_add_tensor", state, prefix, name, model);
}

wk_status wki_state_add_copy(wk_state *state, const char *prefix, const char *name, wk_tensor *copy,
                             const char *advice) {
    wki_entry model = {.kind = WK_STATE_TENSOR, .tensor = copy, .advice = (char *)advice, .is_copy = true};
    return add("state_add_tensor", state, prefix, name, model);
}

wk_status wki_state_check_whole(const wk_state *state, const char *prefix) {
    for (size_t i = 0; i < state->count; i++) {
        const wki_entry *entry = state->entries[i];
        if (entry->is_part && wki_starts_with(entry->name, prefix)) {
            return wki_fail(WK_ERROR_ARGUMENT, "'%s' is only this rank's part of a tensor: %s", entry->name,
                            entry->advice);
        }
    }
    return wk_error();
}

static wki_entry setting(wki_entry model, const char *advice) {
    model.is_setting = true;
    model.advice = (char *)advice;
    return model;
}

wk_status wk_state_require_int(wk_state *state, const char *prefix, const char *name, int64_t value,
                               const char *advice) {
    wki_entry model = {.kind = WK_STATE_INT, .setting.as_int = value};
    return add("state_require_int", state, prefix, name, setting(model, advice));
}

wk_status wk_state_require_double(wk_state *state, const char *prefix, const char *name, double value,
                                  const char *advice) {
    wki_entry model = {.kind = WK_STATE_DOUBLE, .setting.as_double = value};
    return add("state_require_double", state, prefix, name, setting(model, advice));
}

wk_status wk_state_require_text(wk_state *state, const char *prefix, const char *name, const char *value,
                                const char *advice) {
    wki_entry model = {.kind = WK_STATE_TEXT, .text = (char *)value};
    return add("state_require_text", state, prefix, name, setting(model, advice));
}

wki_region wki_entry_region(const wki_entry *entry) {
    if (entry->tensor) {
        return wki_region_of(entry->tensor);
    }
    return wki_host_region(entry->number, WK_NO_DIMS, entry->kind == WK_STATE_INT ? WK_I64 : WK_F64);
}

static wki_entry *lookup(const char *call, const wk_state *state, const char *name, bool text) {
    if (!accepts(call, state, name)) {
        return NULL;
    }
    wki_entry *entry = wki_state_find(state, name);
    if (!entry) {
        refuse(call, WK_ERROR_NOT_FOUND, name, "is not in the state");
    } else if (text != (entry->kind == WK_STATE_TEXT)) {
        refuse(call, WK_ERROR_DTYPE, name, text ? "is not a text" : "is a text");
        return NULL;
    }
    return entry;
}

static wki_entry *lookup_number(const char *call, const wk_state *state, const char *name) {
    wki_entry *entry = lookup(call, state, name, false);
    if (entry && entry->tensor && wk_numel(entry->tensor) != 1) {
        refuse(call, WK_ERROR_SHAPE, name, "is not a single number");
        return NULL;
    }
    return entry;
}

wk_status wk_state_set_range(wk_state *state, const char *prefix, const char *name, double low, double high) {
    const char *call = "state_set_range";
    char *full_name = accepts(call, state, name) ? wki_concat(prefix, name) : NULL;
    wki_entry *entry = full_name ? lookup_number(call, state, full_name) : NULL;
    if (entry && low <= high) {
        entry->has_range = true;
        entry->low = low;
        entry->high = high;
    } else if (entry) {
        refuse(call, WK_ERROR_ARGUMENT, full_name, "is given a range that holds no number");
    }
    wki_free(full_name);
    return wk_error();
}

wk_status wk_state_set_optional(wk_state *state, const char *prefix, const char *name) {
    const char *call = "state_set_optional";
    char *full_name = accepts(call, state, name) ? wki_concat(prefix, name) : NULL;
    wki_entry *entry = full_name ? wki_state_find(state, full_name) : NULL;
    if (entry) {
        entry->is_optional = true;
    } else if (full_name) {
        refuse(call, WK_ERROR_NOT_FOUND, full_name, "is not in the state");
    }
    wki_free(full_name);
    return wk_error();
}

static wk_status add_listener(const char *call, wk_state *state, const char *prefix, wki_load_listener listener) {
    if (!listener.loaded && !listener.bind) {
        return refuse(call, WK_ERROR_ARGUMENT, NULL, "the function is NULL");
    }
    if (!accepts(call, state, "") || wki_reserve(&state->listeners, &state->listener_capacity,
                                                 state->listener_count + 1, sizeof *state->listeners)) {
        return wk_error();
    }
    listener.prefix = wki_concat(prefix, "");
    if (listener.prefix) {
        state->listeners[state->listener_count++] = listener;
    }
    return wk_error();
}

wk_status wk_state_on_load(wk_state *state, const char *prefix, void (*loaded)(void *user), void *user) {
    return add_listener("state_on_load", state, prefix, (wki_load_listener){.loaded = loaded, .user = user});
}

wk_status wk_state_on_unexpected(wk_state *state, const char *prefix, wk_bind_fn bind, void *user) {
    return add_listener("state_on_unexpected", state, prefix, (wki_load_listener){.bind = bind, .user = user});
}

size_t wk_state_len(const wk_state *state) {
    if (!state) {
        refuse("state_len", WK_ERROR_ARGUMENT, NULL, "the state is NULL");
        return 0;
    }
    return state->count;
}

static const wki_entry *entry_at(const char *call, const wk_state *state, size_t index) {
    if (index >= wk_state_len(state)) {
        refuse(call, WK_ERROR_INDEX, NULL, "the index is past the last entry");
        return NULL;
    }
    return state->entries[index];
}

const char *wk_state_name(const wk_state *state, size_t index) {
    const wki_entry *entry = entry_at("state_name", state, index);
    return entry ? entry->name : NULL;
}

wk_state_kind wk_state_kind_of(const wk_state *state, size_t index) {
    const wki_entry *entry = entry_at("state_kind_of", state, index);
    return entry ? entry->kind : WK_STATE_TENSOR;
}

bool wk_state_contains(const wk_state *state, const char *name) {
    return accepts("state_contains", state, name) && wki_state_find(state, name);
}

wk_tensor *wk_state_get_tensor(const wk_state *state, const char *name) {
    const wki_entry *entry = lookup("state_get_tensor", state, name, false);
    if (!entry) {
        return NULL;
    }
    return entry->tensor ? wki_share(entry->tensor)
                         : wk_from_array(entry->number, WK_NO_DIMS, wki_entry_region(entry).dtype, WK_CPU);
}

static wk_status get_number(const char *call, const wk_state *state, const char *name, void *value, wk_dtype dtype) {
    const wki_entry *entry = lookup_number(call, state, name);
    if (!entry) {
        return wk_error();
    }
    if (!value) {
        return refuse(call, WK_ERROR_ARGUMENT, NULL, "the place for the value is NULL");
    }
    wki_region region = wki_entry_region(entry);
    if (dtype == WK_I64 && wk_dtype_is_floating_point(region.dtype)) {
        double number = NAN;
        wki_region_copy(wki_host_region(&number, region.shape, WK_F64), region);
        if (number != trunc(number) || number < -0x1p63 || number >= 0x1p63) {
            return refuse(call, WK_ERROR_DTYPE, name, "is not a whole number that int64 holds");
        }
    }
    return wki_region_copy(wki_host_region(value, region.shape, dtype), region);
}

wk_status wk_state_get_int(const wk_state *state, const char *name, int64_t *value) {
    return get_number("state_get_int", state, name, value, WK_I64);
}

wk_status wk_state_get_double(const wk_state *state, const char *name, double *value) {
    return get_number("state_get_double", state, name, value, WK_F64);
}

const char *wk_state_get_text(const wk_state *state, const char *name) {
    const wki_entry *entry = lookup("state_get_text", state, name, true);
    return entry ? entry->text : NULL;
}
