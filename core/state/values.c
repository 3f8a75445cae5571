/* Checks on the values that a load brings: settings, ranges, and conversions that would lose them. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/c_locale.h"
#include "core/runtime/error.h"
#include "core/state/load.h"

/* Converts `values`, which lie at `start` in their entry, in parts that fit the scratch buffer. */
static bool scan_region(wki_load *load, wki_region values, wk_ints start, wk_dtype dtype, wki_scan_fn visit,
                        void *user) {
    wk_ints part = wki_piece_shape(values.shape, wk_dtype_size(dtype));
    for (wki_walk walk = wki_walk_begin(values.shape, part); wki_walk_next(&walk);) {
        wki_block block = walk.block;
        if (wki_region_copy(wki_host_region(load->scratch, block.shape, dtype), wki_region_block(values, block))) {
            return false;
        }
        for (int d = 0; d < start.n; d++) {
            block.start.v[d] += start.v[d];
        }
        if (!visit(load->scratch, block, user)) {
            return false;
        }
    }
    return true;
}

wk_status wki_scan(wki_load *load, const wki_stored *stored, wk_dtype dtype, wki_scan_fn visit, void *user) {
    if (!load->scratch) {
        load->scratch = wki_alloc(WKI_PIECE_BYTES);
    }
    if (wk_error()) {
        return wk_error();
    }
    if (stored->tensor) {
        scan_region(load, wki_region_of(stored->tensor), WK_NO_DIMS, dtype, visit, user);
        return wk_error();
    }
    for (wki_walk walk = wki_walk_begin(stored->shape, stored->piece); wki_walk_next(&walk);) {
        wki_region values;
        if (load->source->read(load->source, stored, walk.block, &values) ||
            !scan_region(load, values, walk.block.start, dtype, visit, user)) {
            break;
        }
    }
    return wk_error();
}

/* The fewest digits that give the number back, with a point in any locale. */
static wki_text number_text(double number) {
    enum { ENOUGH_DIGITS = 17, MOST_WHOLE_DIGITS = 15 };
    wki_text text;
    locale_t hosts = wki_use_c_locale();
    for (int digits = MOST_WHOLE_DIGITS; digits <= ENOUGH_DIGITS; digits++) {
        snprintf(text.text, sizeof text.text, "%.*g", digits, number);
        if (strtod(text.text, NULL) == number) {
            break;
        }
    }
    uselocale(hosts);
    return text;
}

static wki_text integer_text(int64_t number) {
    wki_text text;
    snprintf(text.text, sizeof text.text, "%" PRId64, number);
    return text;
}

static bool holds(wk_dtype dtype, double value) {
    switch (dtype) {
    case WK_F32:
        return !isfinite(value) || fabs(value) < 0x1.ffffffp127; /* from here on it rounds to infinity */
    case WK_BF16:
        return !isfinite(value) || fabs(value) < 0x1.ffp127;
    case WK_I64:
        return value == trunc(value) && value >= -0x1p63 && value < 0x1p63;
    case WK_U8:
        return value == trunc(value) && value >= 0 && value <= UINT8_MAX;
    case WK_BOOL:
        return value == 0 || value == 1;
    default:
        return true;
    }
}

static bool always_holds(wk_dtype to, wk_dtype from) {
    if (to == from || to == WK_F64 || from == WK_BOOL) {
        return true;
    }
    if (!wk_dtype_is_floating_point(from)) {
        return to == WK_I64 || wk_dtype_is_floating_point(to);
    }
    return to == WK_F32 && from == WK_BF16;
}

typedef struct {
    wk_dtype dtype;
    bool found;
    double value;
} misfit_search;

static bool find_misfit(const void *values, wki_block block, void *user) {
    misfit_search *search = user;
    int64_t count = wki_shape_count(block.shape);
    for (int64_t i = 0; i < count && !search->found; i++) {
        search->value = ((const double *)values)[i];
        search->found = !holds(search->dtype, search->value);
    }
    return !search->found;
}

static wk_status read_number(wki_load *load, const wki_match *match, void *number, wk_dtype dtype) {
    return wki_source_copy(load->source, match->stored, wki_host_region(number, match->stored->shape, dtype));
}

static wk_status refuse_setting(wki_load *load, const wki_entry *entry, const char *theirs, const char *ours) {
    const char *quote = entry->kind == WK_STATE_TEXT ? "\"" : "";
    return wki_load_refuse(load, "'%s' is %s%s%s in %s, but %s%s%s here%s%s", entry->name, quote, theirs, quote,
                           load->source->label, quote, ours, quote, entry->advice ? ": " : "",
                           entry->advice ? entry->advice : "");
}

static wk_status check_setting(wki_load *load, const wki_match *match) {
    const wki_entry *entry = match->entry;
    if (entry->kind == WK_STATE_TEXT) {
        return strcmp(match->text, entry->text) == 0 ? WK_OK : refuse_setting(load, entry, match->text, entry->text);
    }
    if (entry->kind == WK_STATE_INT) {
        int64_t theirs = 0;
        int64_t ours = entry->setting.as_int;
        if (read_number(load, match, &theirs, WK_I64) || theirs == ours) {
            return wk_error();
        }
        return refuse_setting(load, entry, integer_text(theirs).text, integer_text(ours).text);
    }
    double theirs = 0;
    double ours = entry->setting.as_double;
    if (read_number(load, match, &theirs, WK_F64) || theirs == ours || (isnan(theirs) && isnan(ours))) {
        return wk_error();
    }
    return refuse_setting(load, entry, number_text(theirs).text, number_text(ours).text);
}

static wk_status check_range(wki_load *load, const wki_match *match) {
    const wki_entry *entry = match->entry;
    double value = 0;
    if (read_number(load, match, &value, WK_F64) || (value >= entry->low && value <= entry->high)) {
        return wk_error();
    }
    return wki_load_refuse(load, "'%s' is %s in %s, but must lie in [%s, %s]", entry->name, number_text(value).text,
                           load->source->label, number_text(entry->low).text, number_text(entry->high).text);
}

wk_status wki_check_values(wki_load *load, const wki_match *match) {
    if (!match->stored->is_text && !always_holds(match->region.dtype, match->stored->dtype)) {
        misfit_search search = {.dtype = match->region.dtype};
        if (wki_scan(load, match->stored, WK_F64, find_misfit, &search)) {
            return wk_error();
        }
        if (search.found) {
            return wki_load_refuse(load, "'%s' holds %s in %s, but is %s here", match->entry->name,
                                   number_text(search.value).text, load->source->label, wk_dtype_name(search.dtype));
        }
    }
    if (match->entry->is_setting) {
        return check_setting(load, match);
    }
    return match->entry->has_range ? check_range(load, match) : WK_OK;
}
