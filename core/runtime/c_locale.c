/* The C locale, for one thread at a time. */
#include "core/runtime/c_locale.h"

#include <pthread.h>
#include <stdlib.h>

static locale_t c_locale;

/* glibc and musl hand out a static object for this one, so it cannot fail. */
static void find_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t wki_use_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_c_locale);
    return uselocale(c_locale);
}

double wki_strtod(const char *text, char **end) {
    locale_t hosts = wki_use_c_locale();
    double value = strtod(text, end);
    uselocale(hosts);
    return value;
}
