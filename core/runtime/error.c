/* Each thread's sticky error. */
#include "core/runtime/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/runtime/site.h"

enum { SHORT_MESSAGE = 768 }; /* holds all but lists of faults, so that running out of memory can be reported */

static _Thread_local struct {
    wk_status status;
    uint64_t serial;
    char *long_message;
    wk_error_handler handler;
    void *user;
    bool is_handling;
    char message[SHORT_MESSAGE];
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

static wk_status raise_error(wk_status status, bool name_the_call, const char *format, va_list arguments) {
    if (pending.status != WK_OK) {
        return pending.status;
    }
    va_list again;
    va_copy(again, arguments);
    size_t length = format_message(pending.message, sizeof pending.message, name_the_call, format, arguments);
    if (length >= sizeof pending.message && (pending.long_message = malloc(length + 1)) != NULL) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, make_exit_key);
        if (have_exit_key) {
            pthread_setspecific(exit_key, &pending);
        }
        format_message(pending.long_message, length + 1, name_the_call, format, again);
    }
    va_end(again);

    wk_status raised = status == WK_OK ? WK_ERROR_USER : status;
    static _Atomic uint64_t errors_raised;
    pending.serial = ++errors_raised;
    pending.status = raised;
    if (pending.handler && !pending.is_handling) {
        char *long_message = pending.long_message;
        char first = pending.message[0];
        pending.long_message = NULL;
        pending.is_handling = true;
        wki_site site = wki_suspend();
        pending.handler(raised, long_message ? long_message : pending.message, pending.user);
        wki_resume(site);
        pending.is_handling = false;
        /* The failing call is still on its way out and counts on the error, so a handler cannot clear it. */
        free(pending.long_message);
        pending.long_message = long_message;
        pending.message[0] = first;
        pending.status = raised;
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

wk_status wk_error(void) {
    return pending.status;
}

uint64_t wki_error_serial(void) {
    return pending.status ? pending.serial : 0;
}

const char *wk_error_message(void) {
    return pending.long_message ? pending.long_message : pending.message;
}

void wk_error_clear(void) {
    free(pending.long_message);
    pending.long_message = NULL;
    pending.message[0] = '\0';
    pending.status = WK_OK;
}

void wk_set_error_handler(wk_error_handler handler, void *user) {
    pending.handler = handler;
    pending.user = user;
}
