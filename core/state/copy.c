/* One state as the source of a load into another. */
#include <wick/scope.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/state/list.h"
#include "core/state/source.h"

typedef struct {
    wki_stored stored;
    const char *text;
} live_entry;

static char *copy_text(wki_source *source, const wki_stored *stored) {
    (void)source;
    return wki_strdup(((const live_entry *)stored)->text);
}

/* All that the source holds belongs to the scope. */
static wk_status list_entries(wki_source *source, const wk_state *state, const wk_load_options *options) {
    live_entry *entries = wki_scope_alloc(state->count, sizeof *entries);
    source->entries = wki_scope_alloc(state->count, sizeof *source->entries);
    for (size_t i = 0; i < state->count && entries && source->entries && !wk_error(); i++) {
        const wki_entry *entry = state->entries[i];
        if (!wki_starts_with(entry->name, options->prefix)) {
            continue;
        }
        wki_stored *stored = &entries[i].stored;
        source->entries[source->count++] = stored;
        stored->name = wki_scope_own(wki_renamed(options, entry->name), wki_free);
        stored->is_text = entry->kind == WK_STATE_TEXT;
        entries[i].text = entry->text;
        if (!stored->is_text) {
            wki_region region = wki_entry_region(entry);
            stored->tensor = wk_state_get_tensor(state, entry->name);
            stored->shape = region.shape;
            stored->dtype = region.dtype;
        }
    }
    return wk_error();
}

wk_status wk_state_copy_(wk_state *self, const wk_state *source, const wk_load_options *options) {
    bool entered = wki_enter("state_copy_", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_load_options chosen;
    wki_source live = {.label = "the source", .read_text = copy_text};
    if (!self || !source) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", self ? "source" : "destination");
    } else if (!wki_load_options_read(&chosen, options) && !wki_state_check_whole(source, chosen.prefix) &&
               !list_entries(&live, source, &chosen)) {
        wki_state_load(self, &live, &chosen);
    }
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_error();
}
