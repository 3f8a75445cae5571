/* Making small data files for tests. */
#ifndef WICK_TESTS_TRAIN_DATA_FILES_H
#define WICK_TESTS_TRAIN_DATA_FILES_H

#include "tests/support/test.h"

/* Each returns `path`. */
const char *write_bytes(const char *path, const void *bytes, size_t size);
const char *write_text(const char *path, const char *text);
#define WRITE_LITERAL(path, literal) write_bytes(path, literal, sizeof(literal) - 1)
/* A version 1 .npy file with that dict for a header. */
const char *write_npy(const char *path, const char *dict, const void *data, size_t size);
/* An IDX file of a contiguous uint8 tensor. */
const char *write_idx(const char *path, const wk_tensor *t);

/* The whole file with a NUL after it, which the scope owns; `size` may be NULL. */
char *read_file(const char *path, size_t *size);

/* Samples 0 to length - 1, whose int64 input is the index and whose target is ten times that. */
wk_dataset *counting_dataset(int64_t length);

#endif
