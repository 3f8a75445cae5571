/* Taking a draw from a generator. */
#ifndef WICK_CORE_RUNTIME_GENERATOR_H
#define WICK_CORE_RUNTIME_GENERATOR_H

#include <wick/random.h>

#include "core/backend/backend.h"

/* The next draw; NULL is the thread's generator. A checkpointed region's second run gets the first run's draws, and
 * leaves the generator alone. */
wk_status wki_next_draw(wk_generator *generator, wki_draw *draw);

#endif
