/* Each thread's sticky error. */
#include "core/runtime/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/runtime/c_locale.h"
#include "core/runtime/site.h"

WKI_THREAD_LOCAL wk_status wki_pending_status;

static WKI_THREAD_LOCAL struct {
    uint64_t serial;
    char *message;         /* from malloc, since it outlives any allocator that the user sets; NULL if that failed */
    char *handled_message; /* the one that the running handler was given */
    wk_error_handler handler;
    void *user;
    bool is_handling;
} pending;

static pthread_key_t exit_key;
static bool have_exit_key;

static void clear_at_thread_exit(void *unused) {
    (void)unused;
    wk_error_clear();
}

static void make_exit_key(void) {
    have_exit_key = pthread_key_create(&exit_key, clear_at_thread_exit) == 0;
}

/* Returns the length that the whole message needs. */
static size_t format_message(char *buffer, size_t size, bool name_the_call, const char *format, va_list arguments) {
    const wki_site *site = wki_current_site();
    size_t length = 0;
    if (name_the_call && site->name) {
        /* PyTorch's wording for _out calls, which people search for, has no suffix. */
        length += (size_t)snprintf(buffer, size, "%s%s(): ", site->name, wki_is_out_site(site) ? "" : site->suffix);
    }
    size_t used = length < size ? length : size;
    int body = vsnprintf(buffer + used, size - used, format, arguments);
    length += body > 0 ? (size_t)body : 0;
    if (site->path && site->path[0]) {
        used = length < size ? length : size;
        length += (size_t)snprintf(buffer + used, size - used, " (in '%s')", site->path);
    }
    return length;
}

static char *new_message(bool name_the_call, const char *format, va_list arguments) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    if (have_exit_key) {
        pthread_setspecific(exit_key, &pending);
    }
    va_list again;
    va_copy(again, arguments);
    char start[1];
    size_t size = format_message(start, sizeof start, name_the_call, format, arguments) + 1;
    char *message = malloc(size);
    if (message) {
        format_message(message, size, name_the_call, format, again);
    }
    va_end(again);
    return message;
}

static wk_status raise_error(wk_status status, bool name_the_call, const char *format, va_list arguments) {
    if (wki_pending_status != WK_OK) {
        return wki_pending_status;
    }
    wk_status raised = status == WK_OK ? WK_ERROR_USER : status;
    static _Atomic uint64_t errors_raised;
    locale_t hosts = wki_use_c_locale();
    pending.message = new_message(name_the_call, format, arguments);
    uselocale(hosts);
    pending.serial = ++errors_raised;
    wki_pending_status = raised;
    if (pending.handler && !pending.is_handling) {
        pending.is_handling = true;
        pending.handled_message = pending.message;
        wki_site site = wki_suspend();
        pending.handler(raised, wk_error_message(), pending.user);
        wki_resume(site);
        /* The failing call is still on its way out and counts on the error, so a handler cannot clear it. */
        wk_error_clear();
        wki_pending_status = raised;
        pending.message = pending.handled_message;
        pending.handled_message = NULL;
        pending.is_handling = false;
    }
    return raised;
}

wk_status wki_fail(wk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status = raise_error(status, true, format, arguments);
    va_end(arguments);
    return status;
}

wk_status wk_error_set(wk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status = raise_error(status, false, format ? format : "an error with no message", arguments);
    va_end(arguments);
    return status;
}

wk_status(wk_error)(void) {
    return wki_pending_status;
}

uint64_t wki_error_serial(void) {
    return wki_pending_status ? pending.serial : 0;
}

const char *wk_error_message(void) {
    if (pending.message) {
        return pending.message;
    }
    return wki_pending_status ? "out of memory, even for the message of this error" : "";
}

void wk_error_clear(void) {
    if (pending.message != pending.handled_message) {
        free(pending.message);
    }
    pending.message = NULL;
    wki_pending_status = WK_OK;
}

void wk_set_error_handler(wk_error_handler handler, void *user) {
    pending.handler = handler;
    pending.user = user;
}
