/* Softmax and its gradient down columns, a vector of them at a time. Sums are in float64. */
#include "core/cpu/loops/vector.h"
#include "core/cpu/softmax_loops.h"

#define EACH_COLUMN for (int64_t i = 0; i < grid.columns; i++)
#define EACH_ROW for (int64_t start = 0; start < grid.rows * grid.pitch; start += grid.pitch)

static void forward(void *values, wki_grid grid, bool logarithm) {
    wki_value largest[WKI_BLOCK];
    wki_value terms[WKI_BLOCK];
    double sums[WKI_BLOCK];
    EACH_COLUMN {
        largest[i] = (wki_value)-INFINITY;
        sums[i] = 0;
    }
    /* A NaN is never the largest, and spreads through the sum. */
    EACH_ROW {
        wki_value *x = (wki_value *)values + start;
        EACH_COLUMN {
            largest[i] = x[i] > largest[i] ? x[i] : largest[i];
        }
    }
    EACH_ROW {
        wki_value *x = (wki_value *)values + start;
        wki_value *exponentials = logarithm ? terms : x;
        INDEPENDENT EACH_COLUMN {
            exponentials[i] = WKI_FAST(exp)(x[i] - largest[i]);
        }
        EACH_COLUMN {
            sums[i] += exponentials[i];
        }
    }
    if (logarithm) {
        EACH_COLUMN {
            /* Rounding a sum near 1 loses the digits of a small logarithm, and the second term gives them back. */
            wki_value rounded = (wki_value)sums[i];
            terms[i] = WKI_FAST(log)(rounded) + (wki_value)(sums[i] - rounded) / rounded;
        }
    } else {
        EACH_COLUMN {
            terms[i] = 1 / (wki_value)sums[i];
        }
    }
    EACH_ROW {
        wki_value *x = (wki_value *)values + start;
        EACH_COLUMN {
            x[i] = logarithm ? (x[i] - largest[i]) - terms[i] : x[i] * terms[i];
        }
    }
}

static void backward(void *grads, const void *results, wki_grid grid, bool logarithm) {
    double sums[WKI_BLOCK];
    wki_value rounded[WKI_BLOCK];
    memset(sums, 0, (size_t)grid.columns * sizeof *sums);
    EACH_ROW {
        wki_value *grad = (wki_value *)grads + start;
        const wki_value *result = (const wki_value *)results + start;
        EACH_COLUMN {
            sums[i] += (double)grad[i] * (logarithm ? 1 : result[i]);
        }
    }
    EACH_COLUMN {
        rounded[i] = (wki_value)sums[i];
    }
    EACH_ROW {
        wki_value *grad = (wki_value *)grads + start;
        const wki_value *result = (const wki_value *)results + start;
        if (logarithm) {
            INDEPENDENT EACH_COLUMN {
                grad[i] -= WKI_FAST(exp)(result[i]) * rounded[i];
            }
        } else {
            INDEPENDENT EACH_COLUMN {
                grad[i] = (grad[i] - rounded[i]) * result[i];
            }
        }
    }
}

WKI_DEFINE_LOOPS(softmax) = {forward, backward};
