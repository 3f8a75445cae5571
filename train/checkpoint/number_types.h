/* The numeric types that files hold, and how each becomes one of Wick's dtypes. */
#ifndef WICK_TRAIN_CHECKPOINT_NUMBER_TYPES_H
#define WICK_TRAIN_CHECKPOINT_NUMBER_TYPES_H

#include <wick/error.h>

typedef enum { WKI_NUMBER_FLOAT, WKI_NUMBER_SIGNED, WKI_NUMBER_UNSIGNED, WKI_NUMBER_BOOL } wki_number_kind;

typedef struct {
    const char *name, *safetensors_name;
    size_t size;
    wki_number_kind kind;
    int exponent_bits; /* of a float */
    wk_dtype dtype;    /* the narrowest that holds it, with all integers but uint8 as int64 */
} wki_number_type;

/* NULL if there is no such type. */
const wki_number_type *wki_number_type_find(wki_number_kind kind, size_t size, int exponent_bits);
const wki_number_type *wki_number_type_in_safetensors(const char *name);
const wki_number_type *wki_number_type_of(wk_dtype dtype);

/* Reverses the bytes of each element. */
void wki_swap_bytes(void *data, size_t count, size_t size);

/* Turns `count` little-endian elements into type->dtype, in place: `data` has room for the result. False, with no
 * error raised, if a uint64 is beyond int64. */
bool wki_widen(const wki_number_type *type, void *data, size_t count);

#endif
