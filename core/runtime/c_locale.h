/* Numbers in text have a decimal point, whatever locale the host has set. */
#ifndef WICK_CORE_RUNTIME_C_LOCALE_H
#define WICK_CORE_RUNTIME_C_LOCALE_H

#include <locale.h>

/* Puts this thread in the C locale, and returns the one to give back to uselocale. */
locale_t wki_use_c_locale(void);

/* strtod in the C locale. */
double wki_strtod(const char *text, char **end);

#endif
