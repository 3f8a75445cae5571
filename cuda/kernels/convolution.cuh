/* What the two ways to convolve share: which pixels meet, and arrays with their channels last. */
#ifndef WICK_CUDA_KERNELS_CONVOLUTION_CUH
#define WICK_CUDA_KERNELS_CONVOLUTION_CUH

#include "core/backend/convolution.h"
#include "cuda/kernels/channel_grid.cuh"

struct Pixel {
    int64_t image, row, column;
};

/* x or y. Its pixels are numbered in row-major order, over all images. */
struct Images {
    void *data;
    int64_t strides[4];
    int64_t pixels;
    Divider height, width;

    explicit Images(const wki_array &array)
        : data(array.data), strides{array.strides[0], array.strides[1], array.strides[2], array.strides[3]},
          pixels(array.sizes[0] * array.sizes[2] * array.sizes[3]), height(divider_of(array.sizes[2])),
          width(divider_of(array.sizes[3])) {
    }
    DEVICE Pixel pixel(int64_t number) const {
        int64_t column = width.peel(number);
        int64_t row = height.peel(number);
        return {number, row, column};
    }
    DEVICE int64_t number(Pixel p) const {
        return (p.image * height.size + p.row) * width.size + p.column;
    }
    DEVICE bool holds(Pixel p) const {
        return p.row >= 0 && p.row < height.size && p.column >= 0 && p.column < width.size;
    }
    template <typename T> DEVICE T *at(Pixel p, int64_t channel) const {
        return static_cast<T *>(data) + p.image * strides[0] + channel * strides[1] + p.row * strides[2] +
               p.column * strides[3];
    }
};

/* Whether each run of `width` channels, from a multiple of that on, is contiguous and aligned to its size. */
inline bool has_channel_packs(const wki_array &array, int64_t width) {
    bool has = array.strides[1] == 1 && array.sizes[1] % width == 0 &&
               is_aligned(array.data, width * element_size(array.dtype));
    for (int d = 0; d < 4; d++) {
        has = has && (d == 1 || array.sizes[d] == 1 || array.strides[d] % width == 0);
    }
    return has;
}

/* A tap's number is its place in the kernel, in row-major order. */
struct Window {
    Images x, y;
    Divider taps[2], stride[2];
    int64_t padding[2], dilation[2];

    explicit Window(const wki_convolution_args &args) : x(args.x), y(args.y) {
        for (int d = 0; d < 2; d++) {
            taps[d] = divider_of(args.weight.sizes[2 + d]);
            stride[d] = divider_of(args.window.stride[d]);
            padding[d] = args.window.padding[d];
            dilation[d] = args.window.dilation[d];
        }
    }
    HOST_DEVICE int64_t tap_count() const {
        return taps[0].size * taps[1].size;
    }
    /* The pixel of x, or of its padding, that a tap of y's pixel meets. */
    HOST_DEVICE Pixel input_of(Pixel output, int64_t tap_row, int64_t tap_column) const {
        return {output.image, output.row * stride[0].size + tap_row * dilation[0] - padding[0],
                output.column * stride[1].size + tap_column * dilation[1] - padding[1]};
    }
    /* Calls body(tap, output) for each pixel of y that meets this one of x. */
    template <typename Body> DEVICE void for_each_output(Pixel input, Body body) const {
#pragma unroll 1
        for (int64_t r = 0; r < taps[0].size; r++) {
            int64_t row = input.row + padding[0] - r * dilation[0];
            if (row < 0 || stride[0].peel(row) != 0 || row >= y.height.size) {
                continue;
            }
#pragma unroll 1
            for (int64_t s = 0; s < taps[1].size; s++) {
                int64_t column = input.column + padding[1] - s * dilation[1];
                if (column >= 0 && stride[1].peel(column) == 0 && column < y.width.size) {
                    body(r * taps[1].size + s, Pixel{input.image, row, column});
                }
            }
        }
    }
};

/* Scratch memory in the shape of an array of rank 4. */
struct Scratch {
    int64_t strides[4];
    wki_array array;

    Scratch(Call &call, const wki_array &model, wk_dtype dtype, int64_t count, int64_t stride0, int64_t stride1,
            int64_t stride2, int64_t stride3)
        : strides{stride0, stride1, stride2, stride3},
          array{call.allocate<char>(count * element_size(dtype)), model.sizes, strides, 4, dtype, false} {
    }
    Scratch(const Scratch &) = delete;
};

inline wk_dtype sum_dtype_of(wk_dtype dtype) {
    return dtype == WK_F64 ? WK_F64 : WK_F32;
}

/* For several groups of one input channel each, and no size 0. */
void depthwise_forward(Call &call, const wki_convolution_args &args);
void depthwise_backward_input(Call &call, const wki_convolution_args &args);
void depthwise_backward_weight(Call &call, const wki_convolution_args &args);

#endif
