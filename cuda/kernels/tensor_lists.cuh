/* What the kernels over many tensors share. */
#ifndef WICK_CUDA_KERNELS_TENSOR_LISTS_CUH
#define WICK_CUDA_KERNELS_TENSOR_LISTS_CUH

#include "cuda/call.cuh"

#include "core/backend/optimizer.h"

/* A job whose arrays all lie alike with no gaps needs no layout: a position is its own offset. */
constexpr int FLAT = -1;

/* A layout is ten times the size of the rest of a job, so those of the few jobs that need one are kept apart. */
template <int N> struct LayoutList {
    Call &call;
    Layout<N> *layouts = nullptr;
    int count = 0, capacity = 0;

    explicit LayoutList(Call &owner) : call(owner) {
    }
    ~LayoutList() {
        free(layouts);
    }
    LayoutList(const LayoutList &) = delete;

    /* The place in the list of the walk over the arrays, in the first one's order, or FLAT. Some may be absent. */
    template <typename... Others> int add(const wki_array &first, const Others &...others) {
        auto is_vector = [](const wki_array &a) {
            return !wki_array_present(&a) || (a.rank == 1 && a.strides[0] == 1);
        };
        if ((is_vector(first) && ... && is_vector(others))) {
            return FLAT;
        }
        Layout<N> layout = layout_of(first, ALL_DIMS, MEMORY_ORDER, first, others...);
        const wki_array *arrays[] = {&first, &others...};
        bool is_flat = true;
        for (int a = 0; a < N; a++) {
            is_flat = is_flat && (!wki_array_present(arrays[a]) || layout.is_contiguous(a));
        }
        if (is_flat || !make_room()) {
            return FLAT;
        }
        layouts[count] = layout;
        return count++;
    }

    const Layout<N> *upload() {
        return count > 0 ? call.upload(layouts, count) : nullptr;
    }

    bool make_room() {
        if (count == capacity) {
            void *more = realloc(layouts, (2 * static_cast<size_t>(capacity) + 1) * sizeof *layouts);
            if (!more) {
                wki_cuda_fail(&call, WK_ERROR_MEMORY, "out of memory for a list of %d tensors", count);
                return false;
            }
            layouts = static_cast<Layout<N> *>(more);
            capacity = 2 * capacity + 1;
        }
        return true;
    }
};

/* The optimizers' `measure`, which norms.cu has. */
wk_status wki_cuda_measure(const wki_array *norm, const wki_array *in, size_t count, const wki_measure_args *args);

#endif
