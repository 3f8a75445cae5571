/* A save from start to end, and the files that are kept beside the newest. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/atomic_file.h"
#include "train/checkpoint/formats.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_save_options, step);
static const wk_save_options save_defaults = WK_SAVE_DEFAULTS;

wk_status wk_save_options_init(wk_save_options *options, size_t size) {
    return wki_options_init(options, size, &save_defaults, "wk_save_options");
}

/* From the last dot of a file's name on; empty if it has none. */
static const char *extension_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && dot != name ? dot : name + strlen(name);
}

static int stem_length(const char *name) {
    return (int)(extension_of(name) - name);
}

static wk_status step_path(wki_path *path, const wki_atomic_file *file, int64_t step) {
    return wki_path_format(path, "%s%.*s.step-%" PRId64 "%s", file->folder.text, stem_length(file->name), file->name,
                           step, extension_of(file->name));
}

/* The step in a name that step_path could have made, or -1. */
static int64_t step_in(const char *candidate, const char *name) {
    static const char marker[] = ".step-";
    size_t stem = (size_t)stem_length(name);
    if (strncmp(candidate, name, stem) != 0 || !wki_starts_with(candidate + stem, marker)) {
        return -1;
    }
    const char *digits = candidate + stem + strlen(marker);
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || (digits[0] == '0' && count > 1) || strcmp(digits + count, extension_of(name)) != 0) {
        return -1;
    }
    errno = 0;
    int64_t step = strtoll(digits, NULL, 10);
    return errno ? -1 : step;
}

static int compare_latest_first(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

/* The steps of the kept files before this save's. Later ones stem from another run, or from before a roll-back. */
typedef struct {
    int64_t *steps;
    size_t count, capacity;
} step_list;

static wk_status list_steps(step_list *list, const wki_atomic_file *file, int64_t last) {
    DIR *folder = opendir(file->folder.text);
    if (!folder) {
        return wki_fail_system(errno, "list", file->folder.text);
    }
    for (const struct dirent *entry = readdir(folder); entry && !wk_error(); entry = readdir(folder)) {
        int64_t step = step_in(entry->d_name, file->name);
        if (step >= 0 && step < last && !wki_reserve(&list->steps, &list->capacity, list->count + 1, sizeof step)) {
            list->steps[list->count++] = step;
        }
    }
    closedir(folder);
    if (list->count > 0) {
        qsort(list->steps, list->count, sizeof *list->steps, compare_latest_first);
    }
    return wk_error();
}

static wk_status remove_old_steps(const step_list *earlier, const wki_atomic_file *file, int64_t keep_last) {
    for (size_t i = (size_t)keep_last - 1; i < earlier->count; i++) {
        wki_path path;
        if (step_path(&path, file, earlier->steps[i]) || (unlink(path.text) != 0 && errno != ENOENT)) {
            return wki_fail_system(errno, "remove the old checkpoint", path.text);
        }
    }
    return WK_OK;
}

/* A file that is absent, damaged or without a score is beaten by any score. */
static bool beats(const char *path, const wk_save_options *options) {
    if (options->keep_best == WK_KEEP_BEST_ALWAYS) {
        return true;
    }
    if (isnan(options->score) || access(path, F_OK) != 0) {
        return !isnan(options->score);
    }
    wk_checkpoint *best = wk_checkpoint_open(path, NULL);
    double score = best ? best->score : NAN;
    wk_checkpoint_close(best);
    if (wk_error() == WK_ERROR_FORMAT) {
        wk_error_clear();
    }
    return isnan(score) || (options->keep_best == WK_KEEP_BEST_MIN ? options->score < score : options->score > score);
}

/* The further names come before the commit: a run that resumes from this save will not make them again. */
static wk_status link_kept_files(wki_atomic_file *file, const wk_save_options *options) {
    wki_path path;
    if (options->keep_best != WK_KEEP_BEST_NONE &&
        !wki_path_format(&path, "%s%.*s.best%s", file->folder.text, stem_length(file->name), file->name,
                         extension_of(file->name)) &&
        beats(path.text, options) && !wk_error()) {
        wki_atomic_link(file, path.text);
    }
    if (options->keep_last > 0 && !wk_error() && !step_path(&path, file, options->step)) {
        wki_atomic_link(file, path.text);
    }
    return wk_error();
}

static wk_status read_options(wk_save_options *options, const wk_save_options *given, const char *path) {
    *options = save_defaults;
    if (wk_error() || wki_options_read(options, given, "wk_save_options")) {
        return wk_error();
    }
    if ((unsigned)options->format > WK_FORMAT_SAFETENSORS || (unsigned)options->keep_best > WK_KEEP_BEST_ALWAYS) {
        return wki_fail(WK_ERROR_ARGUMENT, "format is %d and keep_best is %d, but one of them means nothing",
                        (int)options->format, (int)options->keep_best);
    }
    if (options->keep_last < 0 || options->step < 0) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "keep_last is %" PRId64 " and step is %" PRId64 ", but neither can be negative",
                        options->keep_last, options->step);
    }
    if (options->format == WK_FORMAT_AUTO) {
        options->format = strcmp(extension_of(path), ".safetensors") == 0 ? WK_FORMAT_SAFETENSORS : WK_FORMAT_HDF5;
    }
    return WK_OK;
}

static wk_status save(const wk_state *state, const char *path, const wk_save_options *options) {
    bool is_hdf5 = options->format == WK_FORMAT_HDF5;
    wki_save_job job = {state, path, options->keep_best == WK_KEEP_BEST_NONE ? NAN : options->score};
    if (is_hdf5 ? wki_hdf5_check_state(&job) : wki_safetensors_check_state(&job)) {
        return wk_error();
    }
    wki_atomic_file *file = wki_alloc(sizeof *file);
    if (!file) {
        return wk_error();
    }
    step_list earlier = {0};
    if (!wki_atomic_begin(file, path) && !(is_hdf5 ? wki_hdf5_write : wki_safetensors_write)(&job, file->descriptor) &&
        !wki_atomic_sync(file) && !(options->keep_last > 0 && list_steps(&earlier, file, options->step)) &&
        !link_kept_files(file, options) && !wki_atomic_commit(file) && options->keep_last > 0) {
        remove_old_steps(&earlier, file, options->keep_last);
    }
    wki_atomic_end(file);
    wki_free(earlier.steps);
    wki_free(file);
    return wk_error();
}

wk_status wk_checkpoint_save(const wk_state *state, const char *path, const wk_save_options *options) {
    bool entered = wki_enter("checkpoint_save", WKI_CALLER);
    wk_save_options chosen;
    if (!state || !path) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s is NULL", state ? "path" : "state");
    } else if (!read_options(&chosen, options, path) && !wki_state_check_whole(state, NULL)) {
        save(state, path, &chosen);
    }
    wki_leave(entered);
    return wk_error();
}
