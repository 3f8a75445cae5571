/* Text as other programs save it, brought to one form. Nothing here depends on the locale. */
#ifndef WICK_TRAIN_DATA_TEXT_H
#define WICK_TRAIN_DATA_TEXT_H

#include "train/data/file.h"

/* A loaded source as UTF-8 that ends in its only NUL; free it with wki_free. The source is UTF-8, UTF-16 or, failing
 * those, Windows-1252. Every line ends in "\n", no-break spaces are spaces, and Latin letters hold their accents. */
char *wki_text_decode(const wki_data_file *source);

/* Whether `text` is UTF-8 that can be shown on one line, in a terminal or in XML. */
bool wki_text_is_printable(const char *text);

/* Writes the form under which two names count as the same: small letters, without spaces, "_" or "-". It is no longer
 * than `name`. */
void wki_text_fold(const char *name, char *folded);

/* Whether `text` is one of `words`, which are ASCII in small letters with a NULL at the end, in any letter case. */
bool wki_text_is_one_of(const char *text, const char *const *words);

static inline bool wki_is_digit(char c) {
    return c >= '0' && c <= '9';
}

#endif
