/* Entering HDF5, opening and closing its files, and walking their names. */
#include "train/checkpoint/hdf5_file.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/runtime/error.h"
#include "core/state/list.h"

/* HDF5 counts its metadata cache in bytes on disk, and takes some twenty times that in memory. */
enum { METADATA_CACHE_BYTES = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;
static struct {
    H5E_auto2_t printer;
    H5E_auto1_t old_printer;
    void *printer_data;
    unsigned plugins;
    hid_t errors; /* its stack of them, which nearly every call of HDF5 clears */
} host;

static void silence(void) {
    unsigned is_current = 1;
    H5Eauto_is_v2(H5E_DEFAULT, &is_current);
    host.printer = NULL;
    host.old_printer = NULL;
#ifndef H5_NO_DEPRECATED_SYMBOLS
    if (!is_current) {
        H5Eget_auto1(&host.old_printer, &host.printer_data);
    }
#endif
    if (is_current) {
        H5Eget_auto2(H5E_DEFAULT, &host.printer, &host.printer_data);
    }
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static void restore_printer(void) {
    H5Eset_auto2(H5E_DEFAULT, host.printer, host.printer_data);
#ifndef H5_NO_DEPRECATED_SYMBOLS
    if (host.old_printer) {
        H5Eset_auto1(host.old_printer, host.printer_data);
    }
#endif
}

void wki_hdf5_enter(void) {
    if (depth++ == 0) {
        pthread_mutex_lock(&lock);
        H5open();
        host.errors = H5Eget_current_stack();
        silence();
        H5PLget_loading_state(&host.plugins);
        H5PLset_loading_state(0);
    }
}

void wki_hdf5_leave(void) {
    if (--depth == 0) {
        H5PLset_loading_state(host.plugins);
        restore_printer();
        H5Eset_current_stack(host.errors);
        pthread_mutex_unlock(&lock);
    }
}

void wki_hdf5_release(hid_t id) {
    if (id > 0) {
        H5Idec_ref(id);
    }
}

static herr_t keep_innermost(unsigned level, const H5E_error2_t *error, void *cause) {
    if (level == 0 && error->desc) {
        snprintf(((wki_text *)cause)->text, sizeof(wki_text), "%s", error->desc);
    }
    return 0;
}

wk_status wki_hdf5_fail(const wki_hdf5_file *file, const char *name) {
    if (file->channel.error) {
        return wki_fail_system(file->channel.error, file->input ? "read" : "write", file->path);
    }
    wki_text cause = {"no reason given"};
    if (file->channel.met_bad_header) {
        cause = (wki_text){"a header does not match its checksum"};
    } else {
        H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
    }
    if (!file->input) {
        return wki_fail(WK_ERROR_IO, "cannot write '%s' (HDF5: %s)", file->path, cause.text);
    }
    if (wki_starts_with(cause.text, "truncated file")) {
        return wki_fail(WK_ERROR_FORMAT, "'%s' is cut off (HDF5: %s)", file->path, cause.text);
    }
    return name ? wki_input_damaged(file->input, "'%s' cannot be read (HDF5: %s)", name, cause.text)
                : wki_input_damaged(file->input, "its index cannot be read (HDF5: %s)", cause.text);
}

static hid_t new_access_list(wki_hdf5_file *file) {
    hid_t list = H5Pcreate(H5P_FILE_ACCESS);
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    if (H5Pget_mdc_config(list, &cache) >= 0) {
        cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES;
    }
    /* Chunks bypass HDF5, so it needs no cache for them. */
    if (H5Pset_mdc_config(list, &cache) < 0 || H5Pset_cache(list, 0, 0, 0, 0) < 0 ||
        wki_hdf5_attach(&file->channel, list) < 0) {
        wki_hdf5_fail(file, NULL);
    }
    return list;
}

wk_status wki_hdf5_open(wki_hdf5_file *file, wki_input *input) {
    *file =
        (wki_hdf5_file){input->path, input, {.descriptor = input->descriptor, .size = input->size, .input = input}, 0};
    wki_hdf5_enter();
    hid_t access = new_access_list(file);
    file->id = wk_error() ? -1 : H5Fopen(file->path, H5F_ACC_RDONLY, access);
    if (file->id < 0) {
        wki_hdf5_fail(file, NULL);
    }
    wki_hdf5_release(access);
    wki_hdf5_leave();
    return wk_error();
}

wk_status wki_hdf5_create(wki_hdf5_file *file, int descriptor, const char *path, hid_t creation) {
    *file = (wki_hdf5_file){path, NULL, {.descriptor = descriptor}, 0};
    wki_hdf5_enter();
    hid_t access = new_access_list(file);
    /* The 1.10 format is the oldest that checksums all of its metadata, and every later library reads it. */
    if (!wk_error() && H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110) >= 0) {
        file->id = H5Fcreate(path, H5F_ACC_TRUNC, creation, access);
    }
    if (file->id <= 0) {
        wki_hdf5_fail(file, NULL);
    }
    wki_hdf5_release(access);
    wki_hdf5_leave();
    return wk_error();
}

wk_status wki_hdf5_close(wki_hdf5_file *file) {
    wki_hdf5_enter();
    bool closed = file->id <= 0 || H5Fclose(file->id) >= 0;
    if (!file->input && (!closed || file->channel.error)) {
        wki_hdf5_fail(file, NULL);
    }
    file->id = 0;
    wki_hdf5_detach(&file->channel);
    wki_hdf5_leave();
    return wk_error();
}

typedef struct {
    wki_hdf5_file *file;
    const char *prefix;
    wk_status (*visit)(const char *name, void *user);
    void *user;
} visitor;

static bool is_too_long(const char *name) {
    int levels = 1;
    for (const char *c = name; *c; c++) {
        levels += *c == '/';
    }
    return levels > WKI_HDF5_MOST_LEVELS || strlen(name) > WKI_HDF5_LONGEST_NAME;
}

static herr_t visit_link(hid_t root, const char *name, const H5L_info_t *link, void *user) {
    const visitor *self = user;
    const char *path = self->file->path;
    bool is_selected = wki_starts_with(name, self->prefix);
    if (is_too_long(name)) {
        wki_fail(WK_ERROR_FORMAT, "'%s' has a name of more than %d levels or %d bytes", path, WKI_HDF5_MOST_LEVELS,
                 WKI_HDF5_LONGEST_NAME);
    } else if (link->type != H5L_TYPE_HARD) {
        if (is_selected || (wki_starts_with(self->prefix, name) && self->prefix[strlen(name)] == '/')) {
            wki_fail(WK_ERROR_FORMAT, "'%s' in '%s' is %s link, which is not followed. Store the values themselves.",
                     name, path, link->type == H5L_TYPE_SOFT ? "a soft" : "an external");
        }
    } else if (is_selected) {
        hid_t object = H5Oopen(root, name, H5P_DEFAULT);
        if (object < 0) {
            wki_hdf5_fail(self->file, name);
        } else if (H5Iget_type(object) == H5I_DATASET) {
            self->visit(name, self->user);
        }
        wki_hdf5_release(object);
    }
    return wk_error() ? H5_ITER_STOP : H5_ITER_CONT;
}

wk_status wki_hdf5_visit(wki_hdf5_file *file, const char *prefix, wk_status (*visit)(const char *name, void *user),
                         void *user) {
    visitor self = {file, prefix, visit, user};
    wki_hdf5_enter();
    if (H5Lvisit(file->id, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, &self) < 0) {
        wki_hdf5_fail(file, NULL);
    }
    wki_hdf5_leave();
    return wk_error();
}
