/* Saving and loading a state (state.h) as HDF5 or safetensors. docs/checkpoints.md specifies the files. */
#ifndef WICK_CHECKPOINT_H
#define WICK_CHECKPOINT_H

#include <wick/state.h>

/* WK_FORMAT_AUTO is safetensors for a path that ends in ".safetensors", and HDF5 for any other. Readers go by a file's
 * content, never by its name. */
typedef enum { WK_FORMAT_AUTO, WK_FORMAT_HDF5, WK_FORMAT_SAFETENSORS } wk_checkpoint_format;

/* WK_KEEP_BEST_ALWAYS is for a caller that has made the comparison itself. */
typedef enum { WK_KEEP_BEST_NONE, WK_KEEP_BEST_MIN, WK_KEEP_BEST_MAX, WK_KEEP_BEST_ALWAYS } wk_keep_best;

/* "run.h5" is always the newest save. The files that are kept beside it are hard links, which cost no second write. */
typedef struct wk_save_options {
    size_t size;
    wk_checkpoint_format format;
    /* Also keeps the file as "run.best.h5", if `score` beats the one stored there. NaN is no score. */
    wk_keep_best keep_best;
    double score;
    /* Also keeps the file as "run.step-120.h5", and removes all but the last `keep_last` such files up to `step`. 0
     * neither keeps nor removes any. */
    int64_t keep_last;
    int64_t step;
} wk_save_options;
#define WK_SAVE_DEFAULTS \
    { sizeof(wk_save_options), WK_FORMAT_AUTO, WK_KEEP_BEST_NONE, 0, 0, 0 }
WK_API wk_status wk_save_options_init(wk_save_options *options, size_t size);

/* Writes every entry: "model/0.weight" becomes the dataset /model/0.weight. The save is atomic and durable: whatever
 * happens, `path` holds the previous file or the new one, whole. Names that HDF5 cannot hold ("a//b", ".", "enc" beside
 * "enc/w") are refused before anything is written. */
WK_API wk_status wk_checkpoint_save(const wk_state *state, const char *path, const wk_save_options *options);

/* wk_state_copy_ from a file, with no second copy in memory: all that is to be loaded is verified before anything is
 * written. WK_ERROR_NOT_FOUND means that there is no such file, and nothing else. */
WK_API wk_status wk_checkpoint_load(wk_state *state, const char *path, const wk_load_options *options);

/* A new state with the file's entries, for a reader that does not know them beforehand: texts, and CPU tensors for all
 * the rest. It takes the options' prefix, rename and memory limit. Free it with wk_state_free. */
WK_API wk_state *wk_checkpoint_read(const char *path, const wk_load_options *options);

/* An open file, to look into one entry at a time. It serves one thread at a time. */
typedef struct wk_checkpoint wk_checkpoint;

/* Reads the list of entries. It takes the options' prefix, rename and memory limit. */
WK_API wk_checkpoint *wk_checkpoint_open(const char *path, const wk_load_options *options);
WK_API void wk_checkpoint_close(wk_checkpoint *checkpoint);

WK_API wk_checkpoint_format wk_checkpoint_format_of(const wk_checkpoint *checkpoint);
/* The file's format_version, or 0 if another program wrote it. */
WK_API int64_t wk_checkpoint_version(const wk_checkpoint *checkpoint);

/* The entries, sorted by name. Strings last until the file is closed. */
WK_API size_t wk_checkpoint_len(const wk_checkpoint *checkpoint);
WK_API const char *wk_checkpoint_name(const wk_checkpoint *checkpoint, size_t index);
/* How the entry is stored: "text", "float32", "float16", "uint32" and so on. */
WK_API const char *wk_checkpoint_type(const wk_checkpoint *checkpoint, size_t index);
WK_API wk_ints wk_checkpoint_shape(const wk_checkpoint *checkpoint, size_t index);
WK_API bool wk_checkpoint_is_text(const wk_checkpoint *checkpoint, size_t index);
/* Whether damage to the entry's values would be noticed. It is so in every file that Wick wrote. */
WK_API bool wk_checkpoint_has_checksum(const wk_checkpoint *checkpoint, size_t index);

/* An entry's value, which belongs to the scope. A tensor is on the CPU, in the stored type if Wick has it; otherwise
 * integers become int64, and floats float32 or float64. */
WK_API wk_tensor *wk_checkpoint_get_tensor(wk_checkpoint *checkpoint, size_t index);
WK_API const char *wk_checkpoint_get_text(wk_checkpoint *checkpoint, size_t index);

/* Reads every entry, a piece at a time, and checks it against its checksums. */
WK_API wk_status wk_checkpoint_verify(wk_checkpoint *checkpoint);

#endif
