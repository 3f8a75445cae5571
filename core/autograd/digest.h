/* A tensor's hash, for telling later whether another has the same elements. On a GPU it stays there, so that nothing
 * waits for it. */
#ifndef WICK_CORE_AUTOGRAD_DIGEST_H
#define WICK_CORE_AUTOGRAD_DIGEST_H

#include "core/tensor/tensor.h"

typedef struct {
    uint64_t value;
    wki_storage *on_gpu; /* holds the value instead */
} wki_digest;

/* Only on a GPU can it fail. */
wk_status wki_digest_take(wki_digest *digest, const wk_tensor *t);
/* Whether t may be what was hashed. On a GPU, other elements leave a fault and give true. */
bool wki_digest_matches(const wki_digest *digest, const wk_tensor *t);
void wki_digest_drop(wki_digest *digest);

#endif
