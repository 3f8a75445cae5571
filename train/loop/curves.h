/* The points of a run's curves, for the code that draws them. */
#ifndef WICK_TRAIN_LOOP_CURVES_H
#define WICK_TRAIN_LOOP_CURVES_H

#include <wick/curves.h>

/* Values that follow each other, taken together. Doubles hold the steps and counts exactly. */
typedef struct {
    double first_step, last_step;
    double count, finite;   /* how many values there are, and how many of them are finite */
    double mean, low, high; /* of the finite ones */
} wki_point;

/* About a pixel each. It is even, so that the points can be merged in pairs. */
enum { WKI_MOST_POINTS = 400 };

/* All its points but the last stand for equally many values. */
typedef struct {
    const char *name; /* interned */
    size_t count;
    wki_point points[WKI_MOST_POINTS];
} wki_curve;

struct wk_curves {
    wki_curve *v;
    size_t n, capacity;
    int64_t step;
};

#endif
