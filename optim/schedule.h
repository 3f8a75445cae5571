/* A schedule's insides. A kind of schedule is a table of the numbers that it is made with, and a function of them. */
#ifndef WICK_OPTIM_SCHEDULE_H
#define WICK_OPTIM_SCHEDULE_H

#include <wick/schedule.h>

#include "optim/optimizer.h"

enum { WKI_MAX_SCHEDULE_NUMBERS = 9 };

typedef union {
    double real;
    int64_t whole; /* where the range says so */
} wki_schedule_number;

typedef struct {
    double factor;
    double momentum; /* NaN leaves the optimizer's own */
} wki_schedule_point;

typedef struct {
    const char *name, *call;
    wki_schedule_point (*at)(const wk_schedule *self, int64_t step);
    struct {
        const char *name; /* NULL ends the table */
        wki_range range;
    } numbers[WKI_MAX_SCHEDULE_NUMBERS + 1];
} wki_schedule_kind;

struct wk_schedule {
    const wki_schedule_kind *kind;
    wki_schedule_number numbers[WKI_MAX_SCHEDULE_NUMBERS];
    wk_schedule *first, *after;
    int64_t *milestones;
    size_t milestone_count;
    wk_schedule_fn function;
    void *user;
};

/* Checks the numbers, and takes over what `settings` points to, even on failure. */
wk_schedule *wki_schedule_new(wk_schedule settings);

#endif
