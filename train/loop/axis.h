/* A chart's axis: its range, and ticks at round numbers. */
#ifndef WICK_TRAIN_LOOP_AXIS_H
#define WICK_TRAIN_LOOP_AXIS_H

#include <stdbool.h>

enum { WKI_MOST_TICKS = 8 };

typedef struct {
    double value;
    char label[24];
} wki_tick;

typedef struct {
    double low, high; /* as logarithms, if it is logarithmic */
    bool is_logarithmic;
    int tick_count;
    wki_tick ticks[WKI_MOST_TICKS];
} wki_axis;

/* Each covers `low` to `high`, which may be equal, and lie within 1e300 of zero. */
wki_axis wki_step_axis(double low, double high);
wki_axis wki_linear_axis(double low, double high);
/* `low` is above zero, and `high` at least five times that. */
wki_axis wki_logarithmic_axis(double low, double high);

/* Where the value lies, from 0 to 1. One that is outside is put at the nearer end. */
double wki_axis_share(const wki_axis *axis, double value);

#endif
