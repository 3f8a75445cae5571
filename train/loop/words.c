/* Checking names, and writing and reading numbers in the C locale. */
#include "train/loop/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/c_locale.h"
#include "core/runtime/error.h"
#include "train/data/text.h"

size_t wki_metric_place(wk_metrics list, const char *name) {
    size_t i = 0;
    while (i < list.n && !(name && list.v[i].name && strcmp(list.v[i].name, name) == 0)) {
        i++;
    }
    return i;
}

double wk_metrics_find(wk_metrics list, const char *name) {
    size_t place = wki_metric_place(list, name);
    return place < list.n ? list.v[place].value : NAN;
}

bool wki_has_metric(wk_metrics list, const char *name) {
    return wki_metric_place(list, name) < list.n;
}

bool wki_is_metric_name(const char *name) {
    return name && *name && wki_text_is_printable(name);
}

wk_status wki_check_metrics(int64_t latest, int64_t step, wk_metrics values) {
    if (values.n > 0 && !values.v) {
        return wki_fail(WK_ERROR_ARGUMENT, "the values are NULL");
    }
    if (step < latest) {
        return wki_fail(WK_ERROR_ARGUMENT, "step %" PRId64 " cannot follow step %" PRId64, step, latest);
    }
    for (size_t i = 0; i < values.n; i++) {
        if (!wki_is_metric_name(values.v[i].name) || wki_has_metric((wk_metrics){values.v, i}, values.v[i].name)) {
            return wki_fail(WK_ERROR_ARGUMENT, "value %zu needs a name of its own, " WKI_NAME_RULE, i);
        }
    }
    return wk_error();
}

void wki_string_add(wki_string *string, const char *format, ...) {
    if (wk_error()) {
        return;
    }
    locale_t hosts = wki_use_c_locale();
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!wki_reserve(&string->text, &string->capacity, string->length + length + 1, 1)) {
        va_start(arguments, format);
        vsnprintf(string->text + string->length, length + 1, format, arguments);
        va_end(arguments);
        string->length += length;
    }
    uselocale(hosts);
}

void wki_string_add_row(wki_string *string, const double *numbers, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        wki_string_add(string, "%.17g ", numbers[i]);
    }
    wki_string_add(string, "%s\n", name);
}

const char *wki_read_row(const char **text, double *numbers, size_t count) {
    if (!*text || !**text || wk_error()) {
        return NULL;
    }
    const char *at = *text;
    const char *line_end = strchr(at, '\n');
    bool is_whole = line_end != NULL;
    for (size_t i = 0; is_whole && i < count; i++) {
        char *end = NULL;
        numbers[i] = wki_strtod(at, &end);
        is_whole = end > at && end < line_end && *end == ' ';
        at = end + 1;
    }
    wki_string name = {0};
    if (is_whole) {
        wki_string_add(&name, "%.*s", (int)(line_end - at), at);
    }
    const char *result = wki_is_metric_name(name.text) ? wki_intern(name.text) : NULL;
    if (result) {
        *text = line_end + 1;
    } else {
        wki_fail(WK_ERROR_FORMAT, "a stored table of metrics is damaged: '%.40s' is not a row of it", *text);
    }
    wki_free(name.text);
    return result;
}
