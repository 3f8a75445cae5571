/* Label smoothing's sums over a row of logits, and its part of the gradient. */
#include "core/cpu/loops/vector.h"
#include "core/cpu/loss_loops.h"

WKI_INLINE wki_value unless_masked(wki_value logit, wki_value value) {
    return logit == -INFINITY ? 0 : value;
}

WKI_INLINE wide_wrapping add_one(wide_wrapping sum, wki_value logit, WKI_OPERAND weight) {
    return sum + (wide)unless_masked(logit, 1);
}

WKI_INLINE wide_wrapping add_weight(wide_wrapping sum, wki_value logit, wki_value weight) {
    return sum + (wide)unless_masked(logit, weight);
}

WKI_INLINE wide_wrapping add_weighted(wide_wrapping sum, wki_value value, wki_value weight) {
    return sum + (wide)(value * weight);
}

static double count_present(const void *x, int64_t count) {
    return sum_terms(add_one, x, x, count);
}

static double weight_sum(const void *x, const void *weights, int64_t count) {
    return sum_terms(add_weight, x, weights, count);
}

static double shortfall(const void *logits, const void *weights, int64_t count, double max) {
    const wki_value *x = logits;
    wki_value gaps[WKI_BLOCK];
    double sum = 0;
    for (int64_t first = 0; first < count; first += WKI_BLOCK) {
        int64_t length = wki_min(WKI_BLOCK, count - first);
        for (int64_t i = 0; i < length; i++) {
            gaps[i] = unless_masked(x[first + i], (wki_value)max - x[first + i]);
        }
        sum += sum_terms(add_weighted, gaps, (const wki_value *)weights + first, length);
    }
    return sum;
}

static void subtract_weights(void *destination, const void *logits, const void *weights, int64_t count, double scale) {
    wki_value *restrict out = destination;
    const wki_value *x = logits;
    const wki_value *w = weights;
    for (int64_t i = 0; i < count; i++) {
        out[i] -= unless_masked(x[i], (wki_value)scale * w[i]);
    }
}

WKI_DEFINE_LOOPS(loss) = {
    .count = count_present,
    .weight_sum = weight_sum,
    .shortfall = shortfall,
    .subtract_weights = subtract_weights,
};
