/* Putting the dimensions of several arrays into one order, and as few as will do. */
#include "cuda/runtime.h"

static int64_t stride_along(const wki_array *array, const wki_array *shape, int dim) {
    int own = dim - (shape->rank - array->rank);
    return wki_array_present(array) && own >= 0 && array->sizes[own] != 1 ? array->strides[own] : 0;
}

/* Broadcast dimensions come last. */
static bool is_faster(const wki_array *shape, int a, int b) {
    return (uint64_t)shape->strides[a] - 1 < (uint64_t)shape->strides[b] - 1;
}

int wki_cuda_merge_dims(const wki_array *shape, unsigned dims, bool in_memory_order, const wki_array *const *arrays,
                        int array_count, int64_t sizes[WK_MAX_RANK], int64_t (*strides)[WK_MAX_RANK]) {
    int order[WK_MAX_RANK];
    int count = 0;
    bool is_empty = false;
    for (int d = shape->rank - 1; d >= 0; d--) {
        if (!(dims >> d & 1) || shape->sizes[d] == 1) {
            continue;
        }
        is_empty = is_empty || shape->sizes[d] == 0;
        int place = count++;
        for (; in_memory_order && place > 0 && is_faster(shape, d, order[place - 1]); place--) {
            order[place] = order[place - 1];
        }
        order[place] = d;
    }
    sizes[0] = is_empty ? 0 : 1;
    for (int a = 0; a < array_count; a++) {
        strides[a][0] = 0;
    }
    int rank = 0;
    for (int i = 0; i < count && !is_empty; i++) {
        bool continues = rank > 0;
        for (int a = 0; a < array_count && continues; a++) {
            continues = stride_along(arrays[a], shape, order[i]) == strides[a][rank - 1] * sizes[rank - 1];
        }
        if (continues) {
            sizes[rank - 1] *= shape->sizes[order[i]];
            continue;
        }
        for (int a = 0; a < array_count; a++) {
            strides[a][rank] = stride_along(arrays[a], shape, order[i]);
        }
        sizes[rank++] = shape->sizes[order[i]];
    }
    return rank > 0 ? rank : 1;
}
