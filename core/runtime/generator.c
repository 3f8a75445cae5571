/* Generators: a seed, and a count of draws. */
#include "core/runtime/generator.h"

#include "core/autograd/region.h"
#include "core/backend/philox.h"
#include "core/runtime/allocator.h"

/* Signed, because that is how state holds integers. */
struct wk_generator {
    int64_t seed, offset;
};

static _Thread_local wk_generator threads_own;

wk_generator *wk_generator_new(uint64_t seed) {
    wk_generator *generator = wk_error() ? NULL : wki_alloc(sizeof *generator);
    if (generator) {
        *generator = (wk_generator){(int64_t)seed, 0};
    }
    return generator;
}

void wk_generator_free(wk_generator *generator) {
    wki_free(generator);
}

void wk_generator_set(wk_generator *generator, uint64_t seed, uint64_t offset) {
    if (!wk_is_recomputing()) { /* a second run takes its draws from the first, and leaves no trace */
        *(generator ? generator : &threads_own) = (wk_generator){(int64_t)seed, (int64_t)offset};
    }
}

void wk_manual_seed(uint64_t seed) {
    wk_generator_set(NULL, seed, 0);
}

uint64_t wk_generator_get_seed(const wk_generator *generator) {
    return (uint64_t)(generator ? generator : &threads_own)->seed;
}

uint64_t wk_generator_get_offset(const wk_generator *generator) {
    return (uint64_t)(generator ? generator : &threads_own)->offset;
}

wk_status wk_generator_state(wk_generator *generator, wk_state *state, const char *prefix) {
    generator = generator ? generator : &threads_own;
    wk_state_add_int(state, prefix, "seed", &generator->seed);
    return wk_state_add_int(state, prefix, "offset", &generator->offset);
}

wk_status wki_next_draw(wk_generator *generator, wki_draw *draw) {
    if (!wki_region_replay_draw(draw)) {
        *draw = (wki_draw){wk_generator_get_seed(generator), wk_generator_get_offset(generator)};
    }
    if (wk_error() || wki_region_note_draw(*draw)) {
        return wk_error();
    }
    wk_generator_set(generator, draw->seed, draw->offset + 1);
    return WK_OK;
}

uint64_t wk_generator_next(wk_generator *generator) {
    wki_draw draw;
    if (wki_next_draw(generator, &draw)) {
        return 0;
    }
    wki_philox_block block = wki_philox(draw.seed, draw.offset, 0);
    return (uint64_t)block.word[1] << 32 | block.word[0];
}
