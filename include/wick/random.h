/* Random numbers, from the counter-based Philox4x32-10. An element's value depends on the seed, the number of earlier
 * draws and its row-major position, and never on threads or strides. A NULL generator is the calling thread's own,
 * which starts with seed 0. */
#ifndef WICK_RANDOM_H
#define WICK_RANDOM_H

#include <wick/state.h>

typedef struct wk_generator wk_generator;

/* Seeds the calling thread's generator. */
WK_API void wk_manual_seed(uint64_t seed);

/* A generator serves one thread at a time. */
WK_API wk_generator *wk_generator_new(uint64_t seed);
WK_API void wk_generator_free(wk_generator *generator);

/* The whole state: the seed, and the offset, which each draw raises by one whatever its size. */
WK_API void wk_generator_set(wk_generator *generator, uint64_t seed, uint64_t offset);
WK_API uint64_t wk_generator_get_seed(const wk_generator *generator);
WK_API uint64_t wk_generator_get_offset(const wk_generator *generator);
/* Adds "seed" and "offset" to `state`, behind `prefix`. */
WK_API wk_status wk_generator_state(wk_generator *generator, wk_state *state, const char *prefix);

/* One draw of 64 random bits, on the host. */
WK_API uint64_t wk_generator_next(wk_generator *generator);

/* Fills. Ranges include `low` and leave out `high`. The first three take floating-point tensors. */
WK_API wk_tensor *wk_uniform_(wk_tensor *self, double low, double high, wk_generator *generator);
WK_API wk_tensor *wk_normal_(wk_tensor *self, double mean, double std, wk_generator *generator);
WK_API wk_tensor *wk_exponential_(wk_tensor *self, double rate, wk_generator *generator);
WK_API wk_tensor *wk_bernoulli_(wk_tensor *self, double p, wk_generator *generator);
WK_API wk_tensor *wk_random_(wk_tensor *self, int64_t low, int64_t high, wk_generator *generator);

WK_API wk_tensor *wk_rand(wk_ints shape, wk_dtype dtype, wk_device device, wk_generator *generator);
WK_API wk_tensor *wk_randn(wk_ints shape, wk_dtype dtype, wk_device device, wk_generator *generator);
/* The same with t's shape, dtype and device. */
WK_API wk_tensor *wk_rand_like(const wk_tensor *t, wk_generator *generator);
WK_API wk_tensor *wk_randn_like(const wk_tensor *t, wk_generator *generator);
WK_API wk_tensor *wk_randint(int64_t low, int64_t high, wk_ints shape, wk_dtype dtype, wk_device device,
                             wk_generator *generator);
/* 0 to n - 1 in a random order, as int64. */
WK_API wk_tensor *wk_randperm(int64_t n, wk_device device, wk_generator *generator);

/* `count` int64 classes for each row of `weights`, [C] or [N, C]. Weights are finite and not negative, and a row has a
 * positive one for each class that it must give. */
WK_API wk_tensor *wk_multinomial(wk_tensor *weights, int64_t count, bool replacement, wk_generator *generator);
WK_API wk_tensor *wk_multinomial_out(wk_tensor *out, wk_tensor *weights, int64_t count, bool replacement,
                                     wk_generator *generator);

#endif
