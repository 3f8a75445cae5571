/* The texts of a run: metrics' names, and numbers that read the same in any locale. */
#ifndef WICK_TRAIN_LOOP_WORDS_H
#define WICK_TRAIN_LOOP_WORDS_H

#include <wick/metrics.h>

#define WKI_VALIDATION_PREFIX "val_"

/* The first with that name, or list.n. */
size_t wki_metric_place(wk_metrics list, const char *name);
bool wki_has_metric(wk_metrics list, const char *name);

#define WKI_NAME_RULE "in UTF-8 with no control character"
bool wki_is_metric_name(const char *name);

/* Fails unless the values can be those of `step`, in a record that has reached `latest`. */
wk_status wki_check_metrics(int64_t latest, int64_t step, wk_metrics values);

/* A text that grows. All zero is empty, and `text` is for wki_free. */
typedef struct {
    char *text;
    size_t length, capacity;
} wki_string;

/* Appends, unless an error is pending. */
void wki_string_add(wki_string *string, const char *format, ...) WK_PRINTF(2, 3);

/* A checkpoint keeps a table of unknown size as a text: each row is a line of exact numbers and then a name. */
void wki_string_add_row(wki_string *string, const double *numbers, size_t count, const char *name);
/* Reads the row at *text and moves past it. Returns its name, interned; NULL at the end or on an error. */
const char *wki_read_row(const char **text, double *numbers, size_t count);

#endif
