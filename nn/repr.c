/* A module's settings as text, in PyTorch's spelling. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/c_locale.h"
#include "nn/module.h"

wk_status wk_module_set_extra_repr(wk_module *module, const char *format, ...) {
    if (wki_module_check(module, "module_set_extra_repr")) {
        return wk_error();
    }
    if (!format) {
        return wk_error_set(WK_ERROR_ARGUMENT, "module_set_extra_repr(): the format is NULL");
    }
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        return wk_error_set(WK_ERROR_MEMORY, "module_set_extra_repr(): out of memory for the text");
    }
    const char *lasting = wki_intern(text);
    free(text);
    if (lasting) {
        module->extra_repr = lasting;
    }
    return wk_error();
}

const char *wk_module_extra_repr(const wk_module *module) {
    if (wki_module_check(module, "module_extra_repr")) {
        return NULL;
    }
    return module->extra_repr ? module->extra_repr : "";
}

wki_text wki_repr_float(double value) {
    enum { MOST_DIGITS = 17 }; /* which tell any two float64 values apart */
    wki_text result;
    locale_t hosts = wki_use_c_locale();
    int decimals = 0;
    do {
        snprintf(result.text, sizeof result.text, "%.*e", decimals, value);
    } while (isfinite(value) && strtod(result.text, NULL) != value && ++decimals < MOST_DIGITS);
    long exponent = isfinite(value) ? strtol(strchr(result.text, 'e') + 1, NULL, 10) : 0;
    if (exponent >= -4 && exponent < 16) { /* where Python writes no exponent */
        snprintf(result.text, sizeof result.text, "%.*f", decimals > exponent ? decimals - (int)exponent : 1, value);
    }
    uselocale(hosts);
    return result;
}

wki_text wki_repr_tuple(const int64_t *values, int count) {
    wki_text result = {"("};
    size_t used = 1;
    for (int i = 0; i < count && i < WK_MAX_RANK; i++) {
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, i ? ", " : "", values[i]);
    }
    snprintf(result.text + used, sizeof result.text - used, count == 1 ? ",)" : ")");
    return result;
}
