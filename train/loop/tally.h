/* From the tensors that steps log to the means of their metrics.
 *
 * Reading a tensor waits for its device. So a logged number is only copied into a buffer there, and many are read at
 * once. All arithmetic on them is then done on the host, in the order of logging, which makes every mean the same
 * whenever the reads happen. */
#ifndef WICK_TRAIN_LOOP_TALLY_H
#define WICK_TRAIN_LOOP_TALLY_H

#include <wick/comm.h>
#include <wick/metrics.h>
#include <wick/state.h>

typedef struct {
    double sum, weight;
    double only; /* the mean, if it has had one value, which its sum over its weight may not give back; otherwise NaN */
} wki_sum;

/* Weighted means by name, in the order in which they began. All zero is empty. Names are static or interned. */
typedef struct {
    wk_metric *values;
    wki_sum *sums;
    size_t count, value_capacity, sum_capacity;
} wki_means;

void wki_means_free(wki_means *means);
wk_metrics wki_means_list(const wki_means *means);
/* The place of that name's mean, which starts as NaN if it is new. `count` on failure. */
size_t wki_means_place(wki_means *means, const char *name);
void wki_means_add(wki_means *means, const char *name, wki_sum part);
/* Adds them to `state` as one text. */
void wki_means_state(wki_means *means, wk_state *state, const char *prefix, const char *name);

typedef enum {
    WKI_WEIGHT,      /* of the means that follow */
    WKI_MEAN,        /* of a batch */
    WKI_DENOMINATOR, /* of the numerator that follows */
    WKI_NUMERATOR,
    WKI_RATE, /* of a step */
    WKI_NORM  /* of its gradients, which is its last number */
} wki_number_role;

typedef struct {
    wki_number_role role;
    bool is_on_device;
    const char *name;
    double value;
} wki_number;

/* All zero is empty. */
typedef struct {
    wki_number *numbers;
    size_t count, capacity;
    size_t taken;               /* by wki_tally_take */
    double weight, denominator; /* the latest that it took */
    wk_tensor *buffer;          /* float64, with the numbers that are on a device, in their order */
    int64_t buffered;
} wki_tally;

void wki_tally_free(wki_tally *tally);
/* The tensor has one element. */
wk_status wki_tally_add(wki_tally *tally, wki_number_role role, const char *name, wk_tensor *value);
wk_status wki_tally_add_number(wki_tally *tally, wki_number_role role, const char *name, double value);

/* Gives every rank all ranks' numbers, step by step in the order of the ranks, with the last one's rates and norms.
 * It fails if their rates differ. NULL is one rank. */
void wki_tally_share(wki_tally *tally, wk_comm *comm);

/* Reads what is on the device, and adds numbers to `means` until it meets a step's norm. It then returns true, with
 * that and the step's rate. Otherwise it leaves the tally empty. */
typedef struct {
    double lr, grad_norm;
} wki_step_update;
bool wki_tally_take(wki_tally *tally, wki_means *means, wki_step_update *update);

#endif
