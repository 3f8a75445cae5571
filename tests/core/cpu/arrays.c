/* Arrays for the kernel tests, which share no code with the kernels. */
#include "tests/core/cpu/arrays.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/scope.h"

int isa_count(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return 1 + has_avx2 + has_avx512;
#elif defined(__aarch64__)
    return 2;
#else
    return 1;
#endif
}

const char *isa_name(int index) {
#ifdef __aarch64__
    static const char *const names[] = {"portable", "neon"};
#else
    static const char *const names[] = {"portable", "avx2", "avx512"};
#endif
    return names[index];
}

const wki_backend *use_isa(int index) {
    setenv("WICK_CPU_ISA", isa_name(index), 1);
    ck_assert_pstr_eq(wk_cpu_isa(), isa_name(index));
    return wki_cpu_backend();
}

double any_number(double low, double high) {
    static unsigned short state[3] = {1, 2, 3};
    return low + (high - low) * erand48(state);
}

layout any_layout(void) {
    return (layout)any_number(0, LAYOUTS);
}

static void *scope_memory(size_t bytes) {
    void *memory = wki_scope_alloc(1, bytes);
    if (!memory) {
        abort();
    }
    return memory;
}

/* The geometry comes first, so that the data ends where the allocation does and a sanitizer sees any overrun. */
typedef struct {
    int64_t sizes[WK_MAX_RANK], strides[WK_MAX_RANK], span;
    char data[];
} array_memory;

static int dim_at(int place, int rank, layout how) {
    if (how == COLUMN_MAJOR) {
        return place;
    }
    if (how == CHANNELS_LAST && rank > 1 && place < rank - 1) {
        return place == 0 ? 1 : rank - place;
    }
    return rank - 1 - place;
}

wki_array new_array(wk_ints shape, wk_dtype dtype, layout how) {
    array_memory geometry = {.span = how == SPREAD ? 2 : 1};
    for (int place = 0; place < shape.n; place++) {
        int d = dim_at(place, shape.n, how);
        geometry.sizes[d] = shape.v[d];
        geometry.strides[d] = geometry.span;
        geometry.span = geometry.span * shape.v[d] + (how >= PADDED && place + 1 < shape.n ? 3 : 0);
    }
    size_t bytes = (size_t)geometry.span * wk_dtype_size(dtype);
    array_memory *memory = scope_memory(sizeof *memory + bytes);
    *memory = geometry;
    memset(memory->data, 0xFF, bytes);
    return (wki_array){memory->data, memory->sizes, memory->strides, shape.n, dtype, false};
}

wki_array random_array(wk_ints shape, wk_dtype dtype, layout how, double low, double high) {
    wki_array array = new_array(shape, dtype, how);
    for (int64_t i = 0; i < length_of(&array); i++) {
        set(&array, i, any_number(low, high));
    }
    return array;
}

wki_array vector_of(test_values values, wk_dtype dtype) {
    wki_array array = new_array(WK_INTS((int64_t)values.n), dtype, ROW_MAJOR);
    for (size_t i = 0; i < values.n; i++) {
        set(&array, (int64_t)i, values.v[i]);
    }
    return array;
}

wki_array zeros(wk_ints shape) {
    return random_array(shape, WK_F64, ROW_MAJOR, 0, 0);
}

wki_array copy_of(const wki_array *array) {
    wki_array copy = new_array(shape_of(array), WK_F64, ROW_MAJOR);
    for (int64_t i = 0; i < length_of(array); i++) {
        set(&copy, i, get(array, i));
    }
    return copy;
}

wk_ints shape_of(const wki_array *array) {
    wk_ints shape = {array->rank, {0}};
    memcpy(shape.v, array->sizes, (size_t)array->rank * sizeof(int64_t));
    return shape;
}

int64_t length_of(const wki_array *array) {
    return step_along(array, -1);
}

int64_t step_along(const wki_array *array, int dim) {
    int64_t step = 1;
    for (int d = dim + 1; d < array->rank; d++) {
        step *= array->sizes[d];
    }
    return step;
}

static void *broadcast_address(const wki_array *array, const wki_array *shape, int64_t position) {
    int64_t offset = 0;
    for (int d = shape->rank - 1, own = array->rank - 1; own >= 0; d--, own--) {
        offset += array->sizes[own] == 1 ? 0 : position % shape->sizes[d] * array->strides[own];
        position /= shape->sizes[d];
    }
    return (char *)array->data + offset * (int64_t)wk_dtype_size(array->dtype);
}

void *address_of(const wki_array *array, int64_t position) {
    return broadcast_address(array, array, position);
}

double get_broadcast(const wki_array *array, const wki_array *shape, int64_t position) {
    const void *element = broadcast_address(array, shape, position);
    switch (array->dtype) {
    case WK_F32:
        return *(const float *)element;
    case WK_F64:
        return *(const double *)element;
    case WK_BF16: {
        uint32_t bits = (uint32_t) * (const uint16_t *)element << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    case WK_I64:
        return (double)*(const int64_t *)element;
    default:
        return *(const uint8_t *)element;
    }
}

double get(const wki_array *array, int64_t position) {
    return get_broadcast(array, array, position);
}

/* bfloat16 has 8 significant bits. */
static uint16_t to_bfloat16(double value) {
    int exponent = 0;
    double fraction = frexp(value, &exponent);
    float rounded = (float)ldexp(nearbyint(fraction * 256), exponent - 8);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint16_t)(bits >> 16);
}

void set(const wki_array *array, int64_t position, double value) {
    void *element = address_of(array, position);
    switch (array->dtype) {
    case WK_F32:
        *(float *)element = (float)value;
        break;
    case WK_F64:
        *(double *)element = value;
        break;
    case WK_BF16:
        *(uint16_t *)element = to_bfloat16(value);
        break;
    case WK_I64:
        *(int64_t *)element = (int64_t)value;
        break;
    default:
        *(uint8_t *)element = array->dtype == WK_BOOL ? value != 0 : (uint8_t)(int64_t)value;
    }
}

double tolerance_of(wk_dtype dtype) {
    static const double tolerances[] = {[WK_F32] = 1e-6, [WK_F64] = 1e-14, [WK_BF16] = 4e-3, [WK_BOOL] = 0};
    return tolerances[dtype];
}

bool agree(double value, double expected, double tolerance) {
    if (!isfinite(expected)) {
        return value == expected || (isnan(value) && isnan(expected));
    }
    return fabs(value - expected) <= tolerance * (1 + fabs(expected));
}

static bool gaps_are_untouched(const wki_array *array) {
    const array_memory *memory = (const array_memory *)array->sizes;
    size_t size = wk_dtype_size(array->dtype);
    size_t bytes = (size_t)memory->span * size;
    unsigned char *copy = scope_memory(bytes);
    memcpy(copy, memory->data, bytes);
    for (int64_t i = 0; i < length_of(array); i++) {
        memset(copy + ((const char *)address_of(array, i) - memory->data), 0xFF, size);
    }
    size_t same = 0;
    while (same < bytes && copy[same] == 0xFF) {
        same++;
    }
    return same == bytes;
}

void check_array(const char *file, int line, const wki_array *array, const wki_array *expected, double tolerance) {
    ck_assert_int_eq(length_of(array), length_of(expected));
    for (int64_t i = 0; i < length_of(array); i++) {
        if (!agree(get(array, i), get(expected, i), tolerance)) {
            ck_abort_msg("%s:%d: %s element %lld of %lld is %.17g, not %.17g", file, line, wk_dtype_name(array->dtype),
                         (long long)i, (long long)length_of(array), get(array, i), get(expected, i));
        }
    }
    ck_assert_msg(gaps_are_untouched(array), "%s:%d: a gap between the elements was written", file, line);
}
