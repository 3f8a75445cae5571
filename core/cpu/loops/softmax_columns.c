/* Softmax and its gradient down columns, a vector of them at a time. Sums are in float64. */
#include "core/cpu/loops/lanewise.h"
#include "core/cpu/softmax_loops.h"

enum { MAX_VECTORS = WKI_BLOCK / LANES };

#define EACH_ROW for (int64_t row = 0; row < p.rows; row++)
#define EACH_VECTOR for (int64_t v = 0; v * LANES < p.columns; v++)

WKI_INLINE vector get(wki_matrix from, int64_t row, int64_t v, int64_t columns) {
    return vector_load_next((const wki_value *)from.data + row * from.row_stride + v * LANES, columns - v * LANES);
}

WKI_INLINE void set(wki_matrix to, int64_t row, int64_t v, int64_t columns, vector values) {
    vector_store_next((wki_value *)to.data + row * to.row_stride + v * LANES, values, columns - v * LANES);
}

WKI_INLINE vector of_each_sum(wki_value (*function)(double sum), const wide_lanes *sums) {
    double widened[LANES];
    wki_value lanes[LANES];
    memcpy(widened, sums, sizeof widened);
    EACH_LANE {
        lanes[lane] = function(widened[lane]);
    }
    return vector_load(lanes);
}

WKI_INLINE wki_value rounded(double sum) {
    return (wki_value)sum;
}

/* Rounding a sum near 1 loses the digits of a small logarithm, and the second term gives them back. */
WKI_INLINE wki_value logarithm_of(double sum) {
    return WKI_FAST(log)(rounded(sum)) + rounded(sum - rounded(sum)) / rounded(sum);
}

static void forward(const wki_softmax_panel *panel) {
    const wki_softmax_panel p = *panel;
    vector largest[MAX_VECTORS];
    vector terms[MAX_VECTORS];
    wide_lanes sums[MAX_VECTORS];
    EACH_VECTOR {
        largest[v] = vector_of((wki_value)-INFINITY);
        sums[v] = (wide_lanes){{{0}}};
    }
    /* A NaN is never the largest, and spreads through the sum. */
    EACH_ROW EACH_VECTOR {
        largest[v] = vector_larger(get(p.in, row, v, p.columns), largest[v]);
    }
    EACH_ROW EACH_VECTOR {
        vector gaps = get(p.in, row, v, p.columns) - largest[v];
        vector weights = vector_map(WKI_FAST(decay), gaps);
        add_widened(&sums[v], weights);
        set(p.out, row, v, p.columns, p.logarithm ? gaps : weights);
    }
    EACH_VECTOR {
        terms[v] = p.logarithm ? of_each_sum(logarithm_of, &sums[v]) : 1 / of_each_sum(rounded, &sums[v]);
    }
    EACH_ROW EACH_VECTOR {
        vector y = get(p.out, row, v, p.columns);
        set(p.out, row, v, p.columns, p.logarithm ? y - terms[v] : y * terms[v]);
    }
}

static void backward(const wki_softmax_panel *panel) {
    const wki_softmax_panel p = *panel;
    vector totals[MAX_VECTORS];
    wide_lanes sums[MAX_VECTORS];
    EACH_VECTOR {
        sums[v] = (wide_lanes){{{0}}};
    }
    EACH_ROW EACH_VECTOR {
        vector grad = get(p.in, row, v, p.columns);
        add_widened(&sums[v], p.logarithm ? grad : grad * get(p.result, row, v, p.columns));
    }
    EACH_VECTOR {
        totals[v] = of_each_sum(rounded, &sums[v]);
    }
    EACH_ROW EACH_VECTOR {
        vector grad = get(p.in, row, v, p.columns);
        vector y = get(p.result, row, v, p.columns);
        set(p.out, row, v, p.columns,
            p.logarithm ? grad - vector_map(WKI_FAST(decay), y) * totals[v] : (grad - totals[v]) * y);
    }
}

WKI_DEFINE_LOOPS(softmax) = {forward, backward};
