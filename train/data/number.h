/* Numbers as people write them in tables, read without regard to the locale. */
#ifndef WICK_TRAIN_DATA_NUMBER_H
#define WICK_TRAIN_DATA_NUMBER_H

#include <stdbool.h>

/* Whether all of `text` is a number with that decimal mark, '.' or ','. The other mark, a space or an apostrophe may
 * set off groups of three digits. Stores the value, correctly rounded and perhaps infinite, unless `value` is NULL. */
bool wki_parse_number(const char *text, char decimal, double *value);

/* Whether a digit comes before any letter, as in "12 kg", "$5" or "2024-01-31". */
bool wki_starts_like_number(const char *text);

#endif
