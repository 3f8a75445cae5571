/* Reading data files: arrays (IDX, NumPy .npy, HDF5), text and tokens. table.h reads CSV and TSV.
 *
 * Any file but an HDF5 one may be gzipped or a pipe, and is then held in memory. Otherwise a dataset keeps its file
 * open and reads each batch from it, so the file may be larger than memory. If it is rewritten meanwhile, the next
 * batch is an error. WK_ERROR_NOT_FOUND means that there is no such file or name, and WK_ERROR_FORMAT that the file is
 * damaged, cut off or of another kind.
 *
 * Elements of a type that Wick has keep it, in either byte order. Other integers become int64, and float16 becomes
 * float32. */
#ifndef WICK_READERS_H
#define WICK_READERS_H

#include <wick/data.h>

/* A whole array, as a row-major CPU tensor. IDX is MNIST's format. `name` is a path inside the HDF5 file. */
WK_API wk_tensor *wk_read_idx(const char *path);
WK_API wk_tensor *wk_read_npy(const char *path);
WK_API wk_tensor *wk_read_hdf5(const char *path, const char *name);

/* Sample i is row i of each array. The targets may be NULL. */
WK_API wk_dataset *wk_idx_dataset(const char *inputs_path, const char *targets_path);
WK_API wk_dataset *wk_npy_dataset(const char *inputs_path, const char *targets_path);
WK_API wk_dataset *wk_hdf5_dataset(const char *path, const char *inputs_name, const char *targets_name);

typedef enum {
    WK_TOKENS_AUTO,   /* a .npy vector of integers if the file starts like one, and otherwise bytes */
    WK_TOKENS_BYTES,  /* any file, text included: a token is a byte */
    WK_TOKENS_UINT16, /* little-endian ids with no header */
    WK_TOKENS_UINT32
} wk_token_format;

typedef struct wk_token_options {
    size_t size;
    wk_token_format format;
    int64_t stride; /* tokens from the start of one sample to the start of the next; 0 is the samples' length */
} wk_token_options;
#define WK_TOKEN_DEFAULTS \
    { sizeof(wk_token_options), WK_TOKENS_AUTO, 0 }
WK_API wk_status wk_token_options_init(wk_token_options *options, size_t size);

/* Windows for next-token prediction: an input is `length` tokens, and its target is the same moved on by one, both
 * int64. A file without headers is taken as gzipped only if its name ends in ".gz". One under 1 MiB is held in
 * memory, so that thousands need not stay open. */
WK_API wk_dataset *wk_token_dataset(const char *path, int64_t length, const wk_token_options *options);
/* The same over several files, as if they were one: a window may span them, and any may be short or empty. */
WK_API wk_dataset *wk_token_files_dataset(wk_strings paths, int64_t length, const wk_token_options *options);

/* Holds out the last `fraction` of a token dataset's tokens, but at least one window, so that the two parts share none.
 * `rest` keeps the dataset's stride. The windows of `held_out` lie end to end, so an evaluation scores a token once. */
WK_API wk_status wk_token_split(wk_dataset *dataset, double fraction, wk_dataset **rest, wk_dataset **held_out);

#endif
