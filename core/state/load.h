/* A load in progress, shared by the files that check it. */
#ifndef WICK_CORE_STATE_LOAD_H
#define WICK_CORE_STATE_LOAD_H

#include "core/state/list.h"
#include "core/state/source.h"

/* An entry of the destination, and what it is to get. */
typedef struct {
    wki_entry *entry;
    wki_region region;  /* in the source's shape, once it is known to fit */
    wki_stored *stored; /* NULL if the source has nothing that fits */
    char *text;         /* the new text */
    bool is_missing;    /* the source has no such name */
    bool is_transposed;
} wki_match;

typedef struct {
    const char *name;
    char *message;
    wk_skip_reason reason;
    bool is_skipped;
} wki_problem;

/* The addresses that a match covers. `reach` is the highest end among this span and those that begin before it. */
typedef struct {
    uintptr_t begin, end, reach;
    wki_match *match;
} wki_span;

typedef struct {
    wki_source *source;
    wki_match *matches;
    size_t count;
    wki_span *spans; /* sorted by `begin` */
    size_t span_count;
    wki_problem *problems;
    size_t problem_count, problem_capacity;
    void *scratch; /* WKI_PIECE_BYTES, once wki_scan has run */
} wki_load;

/* Notes a reason to refuse the load, and goes on, so that one error lists them all. */
wk_status wki_load_refuse(wki_load *load, const char *format, ...) WK_PRINTF(2, 3);
/* Those that a loose load does not skip, and the error that lists them, if there are any. */
size_t wki_count_refusals(const wki_load *load);
wk_status wki_raise_refusals(const wki_load *load, const wk_load_options *options);

/* Passes an entry's values to `visit`, converted to `dtype`, in row-major blocks in host memory, until it returns
 * false. */
typedef bool (*wki_scan_fn)(const void *values, wki_block block, void *user);
wk_status wki_scan(wki_load *load, const wki_stored *stored, wk_dtype dtype, wki_scan_fn visit, void *user);

/* Refuses a setting that differs, a number outside its range, and a value that the destination cannot hold. */
wk_status wki_check_values(wki_load *load, const wki_match *match);

/* Sorts the matches by address. A name that the source lacks is not missing if it is tied to one that it has. */
wk_status wki_find_ties(wki_load *load);
/* Refuses names that share elements and would get different values. */
wk_status wki_check_ties(wki_load *load);
/* Whether the load might write an element of `region`. */
bool wki_load_touches(const wki_load *load, const wki_region *region);

#endif
