/* The reasons to refuse a load, gathered into one error, and the prefix that would mend it. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/load.h"

wk_status wki_load_refuse(wki_load *load, const char *format, ...) {
    if (wki_reserve(&load->problems, &load->problem_capacity, load->problem_count + 1, sizeof *load->problems)) {
        return wk_error();
    }
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *message = wki_alloc(size);
    if (message) {
        va_start(arguments, format);
        vsnprintf(message, size, format, arguments);
        va_end(arguments);
        load->problems[load->problem_count++] = (wki_problem){.message = message};
    }
    return wk_error();
}

size_t wki_count_refusals(const wki_load *load) {
    size_t count = 0;
    for (size_t i = 0; i < load->problem_count; i++) {
        count += !load->problems[i].is_skipped;
    }
    return count;
}

/* The source's names start with the first `from` bytes of `example`, and the destination's with `to` bytes instead. */
typedef struct {
    const char *example;
    size_t from, to;
} renaming;

typedef struct {
    const char *rest;
    size_t skipped;
} name_end;

static int compare_end_to_match(const void *key, const void *match) {
    const name_end *end = key;
    return strcmp(end->rest, ((const wki_match *)match)->entry->name + end->skipped);
}

/* Whether it would give the two sides the same names. */
static bool pairs_all(const wki_load *load, renaming r) {
    size_t paired = 0;
    for (size_t i = 0; i < load->source->count; i++) {
        const char *name = load->source->entries[i]->name;
        if (strncmp(name, r.example, r.from) == 0) {
            name_end end = {name + r.from, r.to};
            if (!bsearch(&end, load->matches, load->count, sizeof *load->matches, compare_end_to_match)) {
                return false;
            }
            paired++;
        }
    }
    return paired == load->count;
}

/* The length of a first folder, such as "model/", that all the destination's names share; or 0. They are sorted. */
static size_t shared_folder(const wki_load *load) {
    const char *first = load->matches[0].entry->name;
    size_t length = strcspn(first, "/") + 1;
    bool is_shared = first[length - 1] && strncmp(first, load->matches[load->count - 1].entry->name, length) == 0;
    return is_shared ? length : 0;
}

/* The usual misfit is a model's state against a whole run's file, or against weights with another start. */
static wki_text prefix_advice(const wki_load *load) {
    enum { MOST_TRIES = 8, LONGEST_PREFIX = 64 }; /* a try reads every name, and the advice must fit its text */
    wki_text advice = {""};
    if (load->count == 0 || load->source->count == 0) {
        return advice;
    }
    const char *first = load->matches[0].entry->name;
    size_t to = shared_folder(load);
    size_t rest = strlen(first + to);
    for (size_t i = 0, tries = 0; i < load->source->count && tries < MOST_TRIES; i++) {
        const char *name = load->source->entries[i]->name;
        size_t length = strlen(name);
        if (length < rest || strcmp(name + length - rest, first + to) != 0) {
            continue;
        }
        tries++;
        renaming r = {name, length - rest, to};
        bool changes_nothing = strcmp(name, first) == 0 && load->source->count == load->count;
        if (!changes_nothing && r.from <= LONGEST_PREFIX && to <= LONGEST_PREFIX && pairs_all(load, r)) {
            snprintf(advice.text, sizeof advice.text,
                     "\nThe names would fit with the options prefix = \"%.*s\" and rename = \"%.*s\".", (int)r.from,
                     name, (int)to, first);
            break;
        }
    }
    return advice;
}

wk_status wki_raise_refusals(const wki_load *load, const wk_load_options *options) {
    static const char indent[] = "\n  ";
    size_t count = wki_count_refusals(load);
    if (count == 0) {
        return WK_OK;
    }
    size_t size = 1;
    for (size_t i = 0; i < load->problem_count; i++) {
        size += strlen(indent) + strlen(load->problems[i].message);
    }
    char *list = wki_alloc(size);
    if (!list) {
        return wk_error();
    }
    char *end = list;
    for (size_t i = 0; i < load->problem_count; i++) {
        if (!load->problems[i].is_skipped) {
            end = stpcpy(stpcpy(end, count > 1 ? indent : " "), load->problems[i].message);
        }
    }
    wki_fail(WK_ERROR_MISMATCH, "%s does not fit, so nothing was loaded:%s%s", load->source->label, list,
             options->prefix || options->rename ? "" : prefix_advice(load).text);
    wki_free(list);
    return wk_error();
}
