/* Stands in for the formats that this build leaves out. */
#include "core/runtime/error.h"
#include "train/checkpoint/formats.h"

#define SWITCH_OFF(format, title, option) \
    static wk_status format##_is_off(const char *path) { \
        return wki_fail(WK_ERROR_UNSUPPORTED, "'%s' needs %s, but Wick was built with %s=OFF", path, title, option); \
    } \
    wk_status wki_##format##_read_entries(wk_checkpoint *checkpoint, const wk_load_options *options) { \
        (void)options; \
        return format##_is_off(checkpoint->input.path); \
    } \
    wk_status wki_##format##_check_state(const wki_save_job *job) { \
        return format##_is_off(job->path); \
    } \
    wk_status wki_##format##_write(const wki_save_job *job, int descriptor) { \
        (void)descriptor; \
        return format##_is_off(job->path); \
    }

#if !WICK_WITH_HDF5
SWITCH_OFF(hdf5, "HDF5", "WICK_WITH_HDF5")
#endif
#if !WICK_WITH_JANSSON
SWITCH_OFF(safetensors, "a JSON library for safetensors", "WICK_WITH_JANSSON")
#endif
