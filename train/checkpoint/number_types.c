/* The table of stored numeric types, and their conversion. */
#include "train/checkpoint/number_types.h"

#include <math.h>
#include <string.h>

/* Wick's own dtypes come first, in the order of wk_dtype. */
static const wki_number_type types[] = {
    {"float32", "F32", 4, WKI_NUMBER_FLOAT, 8, WK_F32},
    {"float64", "F64", 8, WKI_NUMBER_FLOAT, 11, WK_F64},
    {"bfloat16", "BF16", 2, WKI_NUMBER_FLOAT, 8, WK_BF16},
    {"int64", "I64", 8, WKI_NUMBER_SIGNED, 0, WK_I64},
    {"uint8", "U8", 1, WKI_NUMBER_UNSIGNED, 0, WK_U8},
    {"bool", "BOOL", 1, WKI_NUMBER_BOOL, 0, WK_BOOL},
    {"float16", "F16", 2, WKI_NUMBER_FLOAT, 5, WK_F32},
    {"float8_e5m2", "F8_E5M2", 1, WKI_NUMBER_FLOAT, 5, WK_F32},
    {"float8_e4m3fn", "F8_E4M3", 1, WKI_NUMBER_FLOAT, 4, WK_F32},
    {"int8", "I8", 1, WKI_NUMBER_SIGNED, 0, WK_I64},
    {"int16", "I16", 2, WKI_NUMBER_SIGNED, 0, WK_I64},
    {"int32", "I32", 4, WKI_NUMBER_SIGNED, 0, WK_I64},
    {"uint16", "U16", 2, WKI_NUMBER_UNSIGNED, 0, WK_I64},
    {"uint32", "U32", 4, WKI_NUMBER_UNSIGNED, 0, WK_I64},
    {"uint64", "U64", 8, WKI_NUMBER_UNSIGNED, 0, WK_I64},
};
enum { TYPE_COUNT = sizeof types / sizeof types[0] };

const wki_number_type *wki_number_type_find(wki_number_kind kind, size_t size, int exponent_bits) {
    for (const wki_number_type *type = types; type < types + TYPE_COUNT; type++) {
        if (type->kind == kind && type->size == size && type->exponent_bits == exponent_bits) {
            return type;
        }
    }
    return NULL;
}

const wki_number_type *wki_number_type_in_safetensors(const char *name) {
    for (const wki_number_type *type = types; type < types + TYPE_COUNT; type++) {
        if (strcmp(type->safetensors_name, name) == 0) {
            return type;
        }
    }
    return NULL;
}

const wki_number_type *wki_number_type_of(wk_dtype dtype) {
    return &types[dtype];
}

void wki_swap_bytes(void *data, size_t count, size_t size) {
    unsigned char *element = data;
    for (size_t i = 0; i < count; i++, element += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

static float power_of_two(int exponent) {
    uint32_t bits = (uint32_t)(exponent + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static float small_float(const wki_number_type *type, uint32_t bits) {
    int width = type->size == 1 ? 8 : 16;
    int mantissa_bits = width - 1 - type->exponent_bits;
    uint32_t one = 1U << mantissa_bits;
    uint32_t mantissa = bits & (one - 1);
    int top = (1 << type->exponent_bits) - 1;
    int exponent = (int)(bits >> mantissa_bits) & top;
    float unit = power_of_two((exponent ? exponent : 1) - top / 2 - mantissa_bits);
    float magnitude = (float)(exponent ? one + mantissa : mantissa) * unit;
    /* e4m3fn has no infinity: its top exponent holds numbers, and one NaN. */
    if (exponent == top && (type->exponent_bits != 4 || mantissa == one - 1)) {
        magnitude = mantissa ? NAN : INFINITY;
    }
    return bits >> (width - 1) ? -magnitude : magnitude;
}

bool wki_widen(const wki_number_type *type, void *data, size_t count) {
    if (type == wki_number_type_of(type->dtype) && type->kind != WKI_NUMBER_BOOL) {
        return true;
    }
    unsigned char *bytes = data;
    uint64_t sign = (uint64_t)1 << (8 * type->size - 1);
    /* From the end, so that no result covers an element that is still to be read. */
    for (size_t i = count; i-- > 0;) {
        uint64_t bits = 0;
        for (size_t byte = 0; byte < type->size; byte++) {
            bits |= (uint64_t)bytes[i * type->size + byte] << 8 * byte;
        }
        if (type->kind == WKI_NUMBER_BOOL) {
            bytes[i] = bits != 0;
        } else if (type->kind == WKI_NUMBER_FLOAT) {
            float value = small_float(type, (uint32_t)bits);
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        } else if (bits > INT64_MAX) {
            return false;
        } else {
            bits = type->kind == WKI_NUMBER_SIGNED ? (bits ^ sign) - sign : bits;
            memcpy(bytes + i * sizeof bits, &bits, sizeof bits);
        }
    }
    return true;
}
