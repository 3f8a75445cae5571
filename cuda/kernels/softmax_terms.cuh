/* A softmax's largest value and its sum, both from one reading of the values. */
#ifndef WICK_CUDA_KERNELS_SOFTMAX_TERMS_CUH
#define WICK_CUDA_KERNELS_SOFTMAX_TERMS_CUH

#include "cuda/block.cuh"

DEVICE float exponential(float x) {
    return expf(x);
}

DEVICE double exponential(double x) {
    return exp(x);
}

DEVICE float logarithm_of(float x) {
    return logf(x);
}

DEVICE double logarithm_of(double x) {
    return log(x);
}

/* `sum` is of exp(x - shift()). A NaN is never the largest, and spreads through the sum. */
template <typename Value> struct SoftmaxTerms {
    Value largest, sum;

    static DEVICE SoftmaxTerms none() {
        return {-INFINITY, 0};
    }
    DEVICE Value shift() const {
        return largest == static_cast<Value>(-INFINITY) ? 0 : largest;
    }
    DEVICE void raise_to(Value value) {
        if (value > largest) {
            sum *= exponential(largest - value);
            largest = value;
        }
    }
    template <int N> DEVICE void add(const Value (&values)[N]) {
        Value top = largest;
#pragma unroll
        for (int i = 0; i < N; i++) {
            top = values[i] > top ? values[i] : top;
        }
        raise_to(top);
#pragma unroll
        for (int i = 0; i < N; i++) {
            sum += exponential(values[i] - shift());
        }
    }
};

struct MergeTerms {
    template <typename Terms> DEVICE Terms operator()(Terms a, Terms b) const {
        a.raise_to(b.largest);
        b.raise_to(a.largest);
        return {a.largest, a.sum + b.sum};
    }
};

#endif
