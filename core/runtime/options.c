/* Options structs that can grow without breaking the programs built before they did. */
#include <string.h>

#include "core/runtime/error.h"

static size_t size_field(const void *options) {
    size_t size;
    memcpy(&size, options, sizeof size);
    return size;
}

static wk_status check_size(size_t size, size_t known, const char *type_name) {
    if (size < sizeof(size_t) || size % sizeof(int) != 0) {
        return wki_fail(WK_ERROR_ARGUMENT, "this %s has no valid size: start from its DEFAULTS macro, or call %s_init",
                        type_name, type_name);
    }
    if (size > known) {
        return wki_fail(WK_ERROR_ARGUMENT,
                        "this %s has size %zu, but Wick %s knows only %zu bytes of it: start from its DEFAULTS "
                        "macro, and link the version whose headers you use",
                        type_name, size, wk_library_version(), known);
    }
    return WK_OK;
}

wk_status wki_options_read(void *options, const void *given, const char *type_name) {
    if (!given) {
        return WK_OK;
    }
    size_t size = size_field(given);
    wk_status status = check_size(size, size_field(options), type_name);
    if (status == WK_OK) {
        memcpy((char *)options + sizeof size, (const char *)given + sizeof size, size - sizeof size);
    }
    return status;
}

wk_status wki_options_init(void *options, size_t size, const void *defaults, const char *type_name) {
    if (!options) {
        return wki_fail(WK_ERROR_ARGUMENT, "%s_init was given NULL", type_name);
    }
    wk_status status = check_size(size, size_field(defaults), type_name);
    if (status == WK_OK) {
        memcpy(options, defaults, size);
        memcpy(options, &size, sizeof size);
    }
    return status;
}
