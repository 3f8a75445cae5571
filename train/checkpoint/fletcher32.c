/* Fletcher-32, in vector lanes.
 *
 * HDF5 sums big-endian 16-bit words modulo 65535. Swapping a word's bytes multiplies it by 256 in that arithmetic, so
 * summing little-endian words and swapping the two results gives the same. */
#include "train/checkpoint/fletcher32.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read and written as they lie in memory");

typedef uint32_t lanes __attribute__((vector_size(16)));
enum {
    LANES = sizeof(lanes) / sizeof(uint32_t),
    ROW_WORDS = 2 * LANES,
    MOST_ROWS = 360 /* 65535 * n * (n + 1) / 2 still fits a lane */
};

/* HDF5 carries around the end, so a sum that is not zero lies in 1..65535. */
static uint32_t reduce(uint64_t sum) {
    return sum ? (uint32_t)((sum - 1) % UINT16_MAX + 1) : 0;
}

static void add_word(wki_fletcher32 *state, uint32_t low, uint32_t high) {
    state->sum = reduce((uint64_t)state->sum + (low | high << 8));
    state->sum_of_sums = reduce((uint64_t)state->sum_of_sums + state->sum);
}

/* Each column keeps its own two sums. The word in row r and column c counts (rows - r) * ROW_WORDS - c times in the
 * sum of sums, and (rows - r) times in its column's. */
static void add_rows(wki_fletcher32 *state, const unsigned char *bytes, size_t rows) {
    lanes even = {0}, odd = {0}, even_sums = {0}, odd_sums = {0};
#pragma GCC unroll 4
    for (size_t r = 0; r < rows; r++) {
        lanes row;
        memcpy(&row, bytes + r * sizeof row, sizeof row);
        even += row & UINT16_MAX;
        odd += row >> 16;
        even_sums += even;
        odd_sums += odd;
    }
    uint64_t sum = state->sum;
    uint64_t sum_of_sums = state->sum_of_sums + rows * ROW_WORDS * sum;
    for (uint64_t lane = 0; lane < LANES; lane++) {
        sum += (uint64_t)even[lane] + odd[lane];
        sum_of_sums += ROW_WORDS * ((uint64_t)even_sums[lane] + odd_sums[lane]);
        sum_of_sums -= 2 * lane * even[lane] + (2 * lane + 1) * odd[lane];
    }
    state->sum = reduce(sum);
    state->sum_of_sums = reduce(sum_of_sums);
}

void wki_fletcher32_add(wki_fletcher32 *state, const void *data, size_t size) {
    const unsigned char *bytes = data;
    if (state->has_odd_byte && size > 0) {
        add_word(state, state->odd_byte, *bytes++);
        state->has_odd_byte = false;
        size--;
    }
    while (size >= sizeof(lanes)) {
        size_t rows = size / sizeof(lanes) < MOST_ROWS ? size / sizeof(lanes) : MOST_ROWS;
        add_rows(state, bytes, rows);
        bytes += rows * sizeof(lanes);
        size -= rows * sizeof(lanes);
    }
    for (; size >= 2; bytes += 2, size -= 2) {
        add_word(state, bytes[0], bytes[1]);
    }
    if (size > 0) {
        state->odd_byte = *bytes;
        state->has_odd_byte = true;
    }
}

uint32_t wki_fletcher32_end(wki_fletcher32 state) {
    if (state.has_odd_byte) {
        add_word(&state, state.odd_byte, 0);
    }
    return (uint32_t)__builtin_bswap16((uint16_t)state.sum_of_sums) << 16 | __builtin_bswap16((uint16_t)state.sum);
}

uint32_t wki_fletcher32_of(const void *data, size_t size) {
    wki_fletcher32 state = {0};
    wki_fletcher32_add(&state, data, size);
    return wki_fletcher32_end(state);
}
