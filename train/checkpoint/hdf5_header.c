/* The size and the checksum of a version 2 object header, as HDF5's file format specifies them. */
#include "train/checkpoint/hdf5_header.h"

#include <string.h>

enum { FLAGS_AT = 5, WIDTH_BITS = 0x03, HAS_PHASE_LIMITS = 0x10, HAS_TIMES = 0x20 };

uint64_t wki_hdf5_header_size(const unsigned char *start, size_t count) {
    if (count <= FLAGS_AT || memcmp(start, "OHDR\2", FLAGS_AT) != 0) {
        return 0;
    }
    unsigned flags = start[FLAGS_AT];
    size_t size_at = FLAGS_AT + 1 + (flags & HAS_TIMES ? 16 : 0) + (flags & HAS_PHASE_LIMITS ? 4 : 0);
    size_t width = (size_t)1 << (flags & WIDTH_BITS);
    uint64_t messages = UINT64_MAX;
    if (size_at + width <= count) {
        messages = 0;
        memcpy(&messages, start + size_at, width);
    }
    return messages > INT64_MAX ? UINT64_MAX : size_at + width + messages + sizeof(uint32_t);
}

static uint32_t rotate(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

/* The lookup3 hash with seed 0, of at least one byte. It adds twelve bytes at a time to three words, and stirs them. */
static uint32_t lookup3(const unsigned char *bytes, size_t size) {
    static const int stirring[] = {4, 6, 8, 16, 19, 4};
    static const int finishing[] = {14, 11, 25, 16, 4, 14, 24};
    uint32_t words[3];
    words[0] = words[1] = words[2] = 0xdeadbeefU + (uint32_t)size;
    for (size_t done = 0; done < size; done += sizeof words) {
        for (int i = 0; done > 0 && i < 6; i++) {
            uint32_t *last = &words[(i + 2) % 3];
            words[i % 3] = (words[i % 3] - *last) ^ rotate(*last, stirring[i]);
            *last += words[(i + 1) % 3];
        }
        uint32_t block[3] = {0};
        memcpy(block, bytes + done, size - done < sizeof block ? size - done : sizeof block);
        for (int i = 0; i < 3; i++) {
            words[i] += block[i];
        }
    }
    for (int i = 0; i < 7; i++) {
        uint32_t other = words[(i + 1) % 3];
        words[(i + 2) % 3] = (words[(i + 2) % 3] ^ other) - rotate(other, finishing[i]);
    }
    return words[2];
}

bool wki_hdf5_header_is_whole(const unsigned char *header, size_t size) {
    uint32_t stored = 0;
    memcpy(&stored, header + size - sizeof stored, sizeof stored);
    return stored == lookup3(header, size - sizeof stored);
}
