/* Small hashes, for tables and fingerprints. They tell data apart, and are no defence against a forger. */
#ifndef WICK_CORE_RUNTIME_HASH_H
#define WICK_CORE_RUNTIME_HASH_H

#include <stdint.h>

/* One step of FNV-1a, on a word. */
static inline uint64_t wki_hash_add(uint64_t hash, uint64_t value) {
    return (hash ^ value) * 0x100000001B3U;
}

/* FNV-1a. */
static inline uint64_t wki_hash_text(const char *text) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (; *text; text++) {
        hash = wki_hash_add(hash, (unsigned char)*text);
    }
    return hash;
}

/* SplitMix64's finaliser: a bijection in which each bit in moves every bit out. */
static inline uint64_t wki_mix_bits(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31);
}

#endif
