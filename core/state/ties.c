/* Names that share elements: finding them, and refusing a load that gives them different values. */
#include <stdlib.h>
#include <string.h>
#include <wick/scope.h>
#include <wick/tensor.h>

#include "core/runtime/allocator.h"
#include "core/runtime/hash.h"
#include "core/state/load.h"
#include "core/tensor/access.h"

static wki_span span_of(const wki_region *region) {
    int64_t last = 0;
    for (int d = 0; d < region->shape.n; d++) {
        last += (region->shape.v[d] - 1) * region->strides.v[d];
    }
    uintptr_t begin = (uintptr_t)region->data;
    return (wki_span){.begin = begin, .end = begin + (uintptr_t)(last + 1) * wk_dtype_size(region->dtype)};
}

/* By address; then those that get a value come first, and then by name. */
static int compare_spans(const void *left, const void *right) {
    const wki_span *a = left;
    const wki_span *b = right;
    if (a->begin != b->begin) {
        return a->begin < b->begin ? -1 : 1;
    }
    if (!a->match->stored != !b->match->stored) {
        return a->match->stored ? -1 : 1;
    }
    return (a->match > b->match) - (a->match < b->match);
}

static bool are_identical(const wki_match *a, const wki_match *b) {
    wki_region first = wki_entry_region(a->entry);
    wki_region second = wki_entry_region(b->entry);
    return wki_same_region(&first, &second);
}

/* The nearest earlier span that is the same elements as span `index` and gets a value, or NULL. */
static const wki_match *twin_of(const wki_load *load, size_t index) {
    const wki_span *span = &load->spans[index];
    while (index-- > 0 && load->spans[index].begin == span->begin) {
        const wki_match *other = load->spans[index].match;
        if (other->stored && are_identical(other, span->match)) {
            return other;
        }
    }
    return NULL;
}

wk_status wki_find_ties(wki_load *load) {
    load->spans = wki_alloc_array(load->count, sizeof *load->spans);
    if (!load->spans) {
        return wk_error();
    }
    for (size_t i = 0; i < load->count; i++) {
        wki_match *match = &load->matches[i];
        if (match->entry->kind != WK_STATE_TEXT && wki_shape_count(match->region.shape) != 0) {
            load->spans[load->span_count] = span_of(&match->region);
            load->spans[load->span_count++].match = match;
        }
    }
    qsort(load->spans, load->span_count, sizeof *load->spans, compare_spans);
    uintptr_t reach = 0;
    for (size_t i = 0; i < load->span_count; i++) {
        wki_span *span = &load->spans[i];
        reach = span->end > reach ? span->end : reach;
        span->reach = reach;
        span->match->is_missing = span->match->is_missing && !twin_of(load, i);
    }
    return WK_OK;
}

bool wki_load_touches(const wki_load *load, const wki_region *region) {
    if (wki_shape_count(region->shape) == 0) {
        return false;
    }
    wki_span span = span_of(region);
    size_t low = 0; /* ends as the number of spans that begin before this one ends */
    size_t high = load->span_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (load->spans[middle].begin < span.end) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && load->spans[low - 1].reach > span.begin;
}

/* A sum of hashes of (position, bits), so it does not depend on how a file cuts the values into pieces. Two tied
 * entries are thus compared with neither in memory. */
typedef struct {
    wk_ints shape;
    size_t element_bytes;
    uint64_t sum;
} digest;

static bool add_to_digest(const void *values, wki_block block, void *user) {
    digest *total = user;
    const char *element = values;
    wk_ints row = block.shape;
    for (int d = 0; d < row.n - 1; d++) {
        row.v[d] = 1;
    }
    int64_t row_length = wki_shape_count(row);
    int64_t origin = wki_block_position(block, total->shape);
    for (wki_walk walk = wki_walk_begin(block.shape, row); wki_walk_next(&walk);) {
        int64_t first = origin + wki_block_position(walk.block, total->shape);
        for (int64_t i = 0; i < row_length; i++, element += total->element_bytes) {
            uint64_t bits = 0;
            memcpy(&bits, element, total->element_bytes);
            total->sum += wki_mix_bits(wki_mix_bits((uint64_t)(first + i)) ^ bits);
        }
    }
    return true;
}

static uint64_t digest_of(wki_load *load, const wki_stored *stored, wk_dtype dtype) {
    digest total = {.shape = stored->shape, .element_bytes = wk_dtype_size(dtype)};
    wki_scan(load, stored, dtype, add_to_digest, &total);
    return total.sum;
}

static void refuse_conflict(wki_load *load, const wki_match *a, const wki_match *b) {
    if (!wk_error()) {
        wki_load_refuse(load, "'%s' and '%s' are tied here, but their values in %s conflict", a->entry->name,
                        b->entry->name, load->source->label);
    }
}

/* For views that overlap in part, or in another arrangement: writes both into a stand-in for their memory, and sees
 * whether the second changes the first. */
static void check_overlap(wki_load *load, const wki_span *first, const wki_span *second) {
    wki_region a = first->match->region;
    wki_region b = second->match->region;
    void *memory = wki_alloc((first->end > second->end ? first->end : second->end) - first->begin);
    if (!memory) {
        return;
    }
    a.data = memory;
    b.data = (char *)memory + (second->begin - first->begin);
    a.device = b.device = WK_CPU;
    wk_scope scope = wk_scope_begin();
    wki_stored result = {.shape = a.shape};
    result.tensor = wk_from_blob(a.data, a.shape, a.strides, a.dtype, a.device, NULL, NULL);
    if (result.tensor && !wki_source_copy(load->source, first->match->stored, a)) {
        uint64_t before = digest_of(load, &result, a.dtype);
        if (!wk_error() && !wki_source_copy(load->source, second->match->stored, b) &&
            digest_of(load, &result, a.dtype) != before) {
            refuse_conflict(load, first->match, second->match);
        }
    }
    wk_scope_end(scope, NULL);
    wki_free(memory);
}

wk_status wki_check_ties(wki_load *load) {
    for (size_t i = 0; i < load->span_count && !wk_error(); i++) {
        const wki_span *span = &load->spans[i];
        const wki_match *match = span->match;
        if (!match->stored) {
            continue;
        }
        /* A twin has been held against all other names already. */
        const wki_match *twin = twin_of(load, i);
        if (twin && twin->is_transposed == match->is_transposed) {
            wk_dtype dtype = match->region.dtype;
            bool tied_in_source = twin->stored->tensor && twin->stored->tensor == match->stored->tensor;
            if (!tied_in_source && digest_of(load, twin->stored, dtype) != digest_of(load, match->stored, dtype)) {
                refuse_conflict(load, twin, match);
            }
            continue;
        }
        for (size_t j = i; j-- > 0 && load->spans[j].reach > span->begin && !wk_error();) {
            const wki_match *other = load->spans[j].match;
            if (other->stored && other->entry->tensor && match->entry->tensor && load->spans[j].end > span->begin &&
                wki_overlap(other->entry->tensor, match->entry->tensor)) {
                check_overlap(load, &load->spans[j], span);
            }
        }
    }
    return wk_error();
}
