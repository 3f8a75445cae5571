/* Making small data files for tests. */
#include "tests/train/data/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "core/runtime/scope.h"

static const char *write_parts(const char *path, const void *head, size_t head_size, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot write %s", path);
    ck_assert(fwrite(head, 1, head_size, file) == head_size && fwrite(data, 1, size, file) == size);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const char *write_bytes(const char *path, const void *bytes, size_t size) {
    return write_parts(path, "", 0, bytes, size);
}

const char *write_text(const char *path, const char *text) {
    return write_bytes(path, text, strlen(text));
}

const char *write_npy(const char *path, const char *dict, const void *data, size_t size) {
    char head[256];
    int length = snprintf(head, sizeof head, "\x93NUMPY\1%c%c%c%s\n", 0, (int)strlen(dict) + 1, 0, dict);
    return write_parts(path, head, (size_t)length, data, size);
}

const char *write_idx(const char *path, const wk_tensor *t) {
    unsigned char head[4 + 4 * WK_MAX_RANK] = {0, 0, 8, (unsigned char)wk_dim(t)};
    for (int i = 0; i < 4 * wk_dim(t); i++) {
        head[4 + i] = (unsigned char)(wk_size(t, i / 4) >> (24 - 8 * (i % 4)));
    }
    return write_parts(path, head, 4 + 4 * (size_t)wk_dim(t), wk_data_ptr(t), (size_t)wk_numel(t));
}

char *read_file(const char *path, size_t *size) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    ck_assert_int_eq(fstat(fileno(file), &status), 0);
    char *text = wki_scope_alloc((size_t)status.st_size + 1, 1);
    size_t count = fread(text, 1, (size_t)status.st_size, file);
    fclose(file);
    if (size) {
        *size = count;
    }
    return text;
}

wk_dataset *counting_dataset(int64_t length) {
    wk_tensor *indices = wk_arange(0, (double)length, 1, WK_I64, WK_CPU);
    return wk_tensor_dataset(indices, wk_mul_scalar(indices, 10));
}
