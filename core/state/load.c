/* Loading a state, all or nothing: match the names, check every value, and only then write. */
#include "core/state/load.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <wick/scope.h>
#include <wick/views.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/tensor/access.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_load_options, transpose);
static const wk_load_options load_defaults = WK_LOAD_DEFAULTS;

wk_status wk_load_options_init(wk_load_options *options, size_t size) {
    return wki_options_init(options, size, &load_defaults, "wk_load_options");
}

static wk_status check_patterns(wk_strings patterns, const char *option) {
    for (size_t i = 0; i < patterns.n; i++) {
        if (!patterns.v || !patterns.v[i]) {
            return wki_fail(WK_ERROR_ARGUMENT, "pattern %zu of `%s` is NULL", i, option);
        }
    }
    return WK_OK;
}

wk_status wki_load_options_read(wk_load_options *options, const wk_load_options *given) {
    *options = load_defaults;
    if (!wk_error() && !wki_options_read(options, given, "wk_load_options")) {
        check_patterns(options->ignore, "ignore");
        check_patterns(options->transpose, "transpose");
    }
    return wk_error();
}

static const char *destination_prefix(const wk_load_options *options) {
    return options->rename ? options->rename : options->prefix;
}

char *wki_renamed(const wk_load_options *options, const char *name) {
    return wki_concat(destination_prefix(options), name + (options->prefix ? strlen(options->prefix) : 0));
}

/* `out` is the box from `start` on. Pieces that lie outside it are not read. */
static wk_status copy_box(wki_source *source, const wki_stored *stored, wki_region out, wk_ints start) {
    wki_block box = {start, out.shape};
    if (stored->tensor) {
        return wki_region_copy(out, wki_region_block(wki_region_of(stored->tensor), box));
    }
    for (wki_walk walk = wki_walk_begin(stored->shape, stored->piece); wki_walk_next(&walk);) {
        wki_block in_box;
        wki_block in_piece;
        wki_region values;
        if (wki_block_overlap(&in_box, box, walk.block) && wki_block_overlap(&in_piece, walk.block, box) &&
            (source->read(source, stored, walk.block, &values) ||
             wki_region_copy(wki_region_block(out, in_box), wki_region_block(values, in_piece)))) {
            return wk_error();
        }
    }
    return WK_OK;
}

wk_status wki_source_copy(wki_source *source, const wki_stored *stored, wki_region out) {
    return copy_box(source, stored, out, (wk_ints){.n = out.shape.n});
}

/* Turns the newest problem into a skip, in a loose load. */
static void allow_skip(wki_load *load, const wk_load_options *options, const char *name, wk_skip_reason reason) {
    if (!wk_error() && options->loose) {
        wki_problem *problem = &load->problems[load->problem_count - 1];
        *problem = (wki_problem){name, problem->message, reason, true};
    }
}

static int compare_matches(const void *a, const void *b) {
    return strcmp(((const wki_match *)a)->entry->name, ((const wki_match *)b)->entry->name);
}

static int compare_name_to_match(const void *name, const void *match) {
    return strcmp(name, ((const wki_match *)match)->entry->name);
}

static bool is_ignored(const wk_load_options *options, const char *name) {
    for (size_t i = 0; i < options->ignore.n; i++) {
        if (fnmatch(options->ignore.v[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static wk_status offer_unexpected(wk_state *state, const wki_source *source, const wk_load_options *options) {
    wki_site site = wki_suspend();
    for (size_t k = 0; k < state->listener_count; k++) {
        wki_load_listener listener = state->listeners[k];
        for (size_t i = 0; listener.bind && i < source->count && !wk_error(); i++) {
            const char *name = source->entries[i]->name;
            if (wki_starts_with(name, listener.prefix) && !wki_state_find(state, name) && !is_ignored(options, name)) {
                listener.bind(state, listener.prefix, name + strlen(listener.prefix), listener.user);
            }
        }
    }
    wki_resume(site);
    return wk_error();
}

/* A square matrix fits either way, so a mistyped pattern would load it wrongly in silence. */
static wk_status transpose_matrices(const wki_load *load, const char *pattern) {
    bool found = false;
    for (wki_match *match = load->matches; match < load->matches + load->count; match++) {
        wki_region *region = &match->region;
        if (region->shape.n == 2 && !match->entry->is_part && fnmatch(pattern, match->entry->name, 0) == 0) {
            found = true;
            if (!match->is_transposed) {
                region->shape = WK_INTS(region->shape.v[1], region->shape.v[0]);
                region->strides = WK_INTS(region->strides.v[1], region->strides.v[0]);
                match->is_transposed = true;
            }
        }
    }
    return found ? WK_OK
                 : wki_fail(WK_ERROR_NOT_FOUND, "no matrix here matches '%s', which is to be transposed", pattern);
}

static wk_status select_entries(wki_load *load, const wk_state *state, const wk_load_options *options) {
    load->matches = wki_alloc_zeroed(state->count, sizeof *load->matches);
    if (!load->matches) {
        return wk_error();
    }
    for (size_t i = 0; i < state->count; i++) {
        wki_entry *entry = state->entries[i];
        if (wki_starts_with(entry->name, destination_prefix(options)) && !is_ignored(options, entry->name)) {
            wki_match *match = &load->matches[load->count++];
            *match = (wki_match){.entry = entry, .is_missing = true};
            if (entry->kind != WK_STATE_TEXT) {
                match->region = wki_entry_region(entry);
            }
        }
    }
    qsort(load->matches, load->count, sizeof *load->matches, compare_matches);
    for (size_t i = 0; i < options->transpose.n; i++) {
        transpose_matrices(load, options->transpose.v[i]);
    }
    return wk_error();
}

static wki_text form_text(bool is_text, wk_ints shape) {
    return is_text ? (wki_text){"a text"} : wki_ints_text(shape);
}

static void pair(wki_load *load, wki_match *match, wki_stored *stored, const wk_load_options *options) {
    bool is_text = match->entry->kind == WK_STATE_TEXT;
    match->is_missing = false;
    /* Like PyTorch, a scalar takes a vector of one element, which is how many writers store it. */
    if (!is_text && !stored->is_text && match->region.shape.n == 0 && wki_ints_equal(stored->shape, WK_INTS(1))) {
        match->region.shape = match->region.strides = stored->shape;
    }
    if (match->entry->is_copy) {
        wki_load_refuse(load, "'%s' is only a copy here: %s", stored->name, match->entry->advice);
        return;
    }
    wk_ints shape = match->entry->is_part ? match->entry->whole_shape : match->region.shape;
    if (is_text == stored->is_text && (is_text || wki_ints_equal(stored->shape, shape))) {
        match->stored = stored;
        return;
    }
    wki_load_refuse(load, "'%s' is misshapen: %s in %s, but %s here%s", stored->name,
                    form_text(stored->is_text, stored->shape).text, load->source->label, form_text(is_text, shape).text,
                    match->is_transposed ? " once transposed" : "");
    if (!match->entry->is_setting) {
        allow_skip(load, options, stored->name, WK_SKIP_MISSHAPEN);
    }
}

static wk_status match_names(wki_load *load, const wk_load_options *options) {
    const wki_source *source = load->source;
    size_t common = 0;
    for (size_t i = 0; i < source->count && !wk_error(); i++) {
        wki_stored *stored = source->entries[i];
        wki_match *match = bsearch(stored->name, load->matches, load->count, sizeof *match, compare_name_to_match);
        if (match) {
            common++;
            pair(load, match, stored, options);
        } else if (!is_ignored(options, stored->name)) {
            wki_load_refuse(load, "'%s' is unexpected: only %s has it", stored->name, source->label);
            allow_skip(load, options, stored->name, WK_SKIP_UNEXPECTED);
        }
    }
    if (wk_error() || wki_find_ties(load)) {
        return wk_error();
    }
    for (size_t i = 0; i < load->count && !wk_error(); i++) {
        if (load->matches[i].is_missing && !load->matches[i].entry->is_optional) {
            const char *name = load->matches[i].entry->name;
            wki_load_refuse(load, "'%s' is missing from %s", name, source->label);
            allow_skip(load, options, name, WK_SKIP_MISSING);
        }
    }
    /* A mistyped prefix must not pass for a load. */
    bool has_prefix = options->prefix && *options->prefix;
    if (has_prefix && source->count == 0) {
        wki_load_refuse(load, "no name in %s starts with the prefix '%s'", source->label, options->prefix);
    } else if (options->loose && common == 0 && load->problem_count > 0) {
        wki_load_refuse(load, "the two have no name in common, so nothing would be loaded. Check the prefix.");
    }
    return wk_error();
}

static wk_status examine(wki_load *load, wki_match *match) {
    wki_source *source = load->source;
    if (match->stored->is_text) {
        match->text = source->read_text(source, match->stored);
    } else if (!match->stored->tensor) {
        source->verify(source, match->stored);
    }
    if (!wk_error() && match->entry->tensor) {
        wki_check_writable(match->entry->tensor);
    }
    return wk_error() ? wk_error() : wki_check_values(load, match);
}

static wk_status examine_all(wki_load *load) {
    /* Once the load is sure to fail, only the cheap checks are worth their time: a setting may explain the rest. */
    bool names_fit = wki_count_refusals(load) == 0;
    for (size_t i = 0; i < load->count; i++) {
        wki_match *match = &load->matches[i];
        bool is_cheap = match->entry->is_setting || match->entry->has_range;
        if (match->stored && (names_fit || is_cheap) && examine(load, match)) {
            return wk_error();
        }
    }
    return names_fit ? wki_check_ties(load) : WK_OK;
}

static bool is_written(const wki_match *match) {
    if (!match->stored || match->entry->is_setting) {
        return false;
    }
    /* Twins may share a part, such as a frozen trunk, which another thread may be reading. */
    if (match->stored->tensor) {
        wki_region from = wki_region_of(match->stored->tensor);
        return !wki_same_region(&from, &match->region);
    }
    return true;
}

/* A source tensor that the load itself would overwrite is copied first. */
static wk_status protect_sources(const wki_load *load) {
    for (size_t i = 0; i < load->count && !wk_error(); i++) {
        wki_stored *stored = load->matches[i].stored;
        if (is_written(&load->matches[i]) && stored->tensor) {
            wki_region from = wki_region_of(stored->tensor);
            if (wki_load_touches(load, &from)) {
                stored->tensor = wk_clone(wk_detach(stored->tensor));
            }
        }
    }
    return wk_error();
}

/* It fails only if the file, having just been read whole, now cannot be, or if a GPU has no room for one piece. */
static wk_status write_all(const wki_load *load) {
    for (size_t i = 0; i < load->count && !wk_error(); i++) {
        wki_match *match = &load->matches[i];
        if (!is_written(match)) {
            continue;
        }
        if (match->text) {
            wki_free(match->entry->text);
            match->entry->text = match->text;
            match->text = NULL;
            continue;
        }
        if (match->entry->tensor) {
            wki_bump_version(match->entry->tensor);
        }
        copy_box(load->source, match->stored, match->region,
                 match->entry->is_part ? match->entry->start : (wk_ints){.n = match->region.shape.n});
    }
    return wk_error();
}

static bool wrote_behind(const wki_load *load, const char *prefix) {
    for (size_t i = 0; i < load->count; i++) {
        if (wki_starts_with(load->matches[i].entry->name, prefix) && is_written(&load->matches[i])) {
            return true;
        }
    }
    return false;
}

static void notify(const wki_load *load, const wk_state *state, const wk_load_options *options) {
    for (size_t i = 0; i < load->count; i++) {
        const wki_entry *entry = load->matches[i].entry;
        if (entry->take_text && is_written(&load->matches[i])) {
            entry->take_text(entry->text, entry->owner);
        }
    }
    wki_site site = wki_suspend();
    for (size_t i = 0; i < state->listener_count; i++) {
        if (state->listeners[i].loaded && wrote_behind(load, state->listeners[i].prefix)) {
            state->listeners[i].loaded(state->listeners[i].user);
        }
    }
    for (size_t i = 0; options->on_skip && i < load->problem_count; i++) {
        const wki_problem *skip = &load->problems[i];
        options->on_skip(skip->name, skip->reason, skip->message, options->user);
    }
    wki_resume(site);
}

wk_status wki_state_load(wk_state *state, wki_source *source, const wk_load_options *options) {
    wk_scope scope = wk_scope_begin();
    wki_load load = {.source = source};
    if (!offer_unexpected(state, source, options) && !select_entries(&load, state, options) &&
        !match_names(&load, options) && !examine_all(&load) && !wki_raise_refusals(&load, options) &&
        !protect_sources(&load) && !write_all(&load)) {
        notify(&load, state, options);
    }
    for (size_t i = 0; i < load.count; i++) {
        wki_free(load.matches[i].text);
    }
    for (size_t i = 0; i < load.problem_count; i++) {
        wki_free(load.problems[i].message);
    }
    wki_free(load.matches);
    wki_free(load.spans);
    wki_free(load.problems);
    wki_free(load.scratch);
    wk_scope_end(scope, NULL);
    return wk_error();
}
