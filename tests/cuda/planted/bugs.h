/* Small CUDA programs with one bug each, which a switch mends. */
#ifndef WICK_TESTS_CUDA_PLANTED_BUGS_H
#define WICK_TESTS_CUDA_PLANTED_BUGS_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a program that runs to its end with a wrong result is said to print. */
#define WRONG_RESULT "a wrong result"

typedef struct {
    const char *name;
    bool (*run)(bool mended); /* returns whether its result is right */
    /* Words that must be printed in at least one order: by the build with hooks, and by the one with
     * AddressSanitizer, which cannot see some bugs and has NULL for those. */
    const char *with_hooks, *with_address_sanitizer;
} planted_bug;

enum { PLANTED_BUG_COUNT = 28 };
extern const planted_bug planted_bugs[PLANTED_BUG_COUNT];

#ifdef __cplusplus
}
#endif

#endif
