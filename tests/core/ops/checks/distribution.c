/* Checks of a random op's values, which no reference can give. Seeds are fixed, so none of this fails by chance. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/ops/checks.h"

/* In units of 1 / sqrt(count). A sound generator passes each with a chance of 1 - 1e-6. */
static const double kolmogorov_limit = 2.7, correlation_limit = 4.9;

static int compare_values(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void expect_uncorrelated(const op_trial *trial, const char *what, const double *x, const double *y,
                                int64_t count) {
    double n = (double)count, sx = 0, sy = 0, sxx = 0, syy = 0, sxy = 0;
    for (int64_t i = 0; i < count; i++) {
        sx += x[i];
        sy += y[i];
        sxx += x[i] * x[i];
        syy += y[i] * y[i];
        sxy += x[i] * y[i];
    }
    double correlation = (n * sxy - sx * sy) / sqrt((n * sxx - sx * sx) * (n * syy - sy * sy));
    op_expect(trial, fabs(correlation) * sqrt(n) < correlation_limit, "%s have a correlation of %g", what, correlation);
}

/* Kolmogorov's test, on both sides of each distinct value so that it holds for whole numbers too. It sorts `values`. */
static void expect_distribution(const op_trial *trial, double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof(double), compare_values);
    double distance = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        do {
            end++;
        } while (end < count && values[end] == values[first]);
        double below = trial->row->distribution(trial, nextafter(values[first], -INFINITY));
        double up_to = trial->row->distribution(trial, values[first]);
        distance = fmax(distance, fabs(below - (double)first / (double)count));
        distance = fmax(distance, fabs(up_to - (double)end / (double)count));
    }
    op_expect(trial, distance * sqrt((double)count) < kolmogorov_limit, "its distribution is off by %g", distance);
}

static double *draw(op_trial *trial, uint64_t seed, uint64_t offset) {
    op_prepare(trial);
    wk_generator_set(trial->run->generator, seed, offset);
    op_call(trial);
    op_expect(trial, wk_generator_get_offset(trial->run->generator) == offset + 1, "is not one draw");
    return op_values_of(trial->results[0]);
}

void op_check_distribution(const op_trial *given) {
    if (!given->row->distribution) {
        return;
    }
    op_trial trial = *given;
    double *values = draw(&trial, OP_SEED, 0), *next = draw(&trial, OP_SEED, 1);
    double *reseeded = draw(&trial, OP_SEED + 1, 0);
    wk_generator *generator = trial.run->generator;
    trial.run->generator = NULL;
    double *again = draw(&trial, OP_SEED, 0);
    trial.run->generator = generator;
    int64_t count = wk_numel(trial.results[0]);
    op_expect(&trial, memcmp(values, again, (size_t)count * sizeof(double)) == 0, "the thread's generator differs");
    expect_uncorrelated(&trial, "two draws", values, next, count);
    expect_uncorrelated(&trial, "two seeds", values, reseeded, count);
    /* Philox makes four words at a time, and kernels take a power of two of elements. */
    for (int64_t lag = 1; lag < count / 2; lag *= 2) {
        expect_uncorrelated(&trial, "values a power of two apart", values, values + lag, count - lag);
    }
    expect_distribution(&trial, values, count);
    free(values);
    free(again);
    free(next);
    free(reseeded);
}
