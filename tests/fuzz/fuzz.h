/* What the fuzzers share. Each defines LLVMFuzzerTestOneInput, most simply as a call of fuzz_file. */
#ifndef WICK_TESTS_FUZZ_FUZZ_H
#define WICK_TESTS_FUZZ_FUZZ_H

#include <wick/wick.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Puts the bytes in a file in memory, and calls `read` with its path, in a scope and under a memory limit. Any error
 * is fine, but not one without a message, nor memory left live. Returns 0. */
int fuzz_file(const uint8_t *data, size_t size, void (*read)(const char *path));

/* Aborts, which libFuzzer reports with the input, unless the condition holds. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Requires that an array, if it was read, has the same first and last rows as the dataset over its file. */
void fuzz_compare_rows(wk_tensor *whole, wk_dataset *dataset);

#endif
