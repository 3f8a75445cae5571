/* Which public call each thread is in, and the texts with which messages speak of calls. */
#include "core/runtime/site.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#if WICK_WITH_BACKTRACE
#include <backtrace.h>
#endif

#include "core/runtime/allocator.h"
#include "core/runtime/profile.h"
#include "core/runtime/traps.h"

WKI_THREAD_LOCAL wki_site wki_running_site;
WKI_THREAD_LOCAL int wki_callback_depth;

/* The host's traps are on in its own code, callbacks included, and off in Wick's. */
static void switch_traps(bool is_in_call) {
    static WKI_THREAD_LOCAL unsigned disabled;
    if (is_in_call) {
        disabled |= wki_disable_traps();
    } else if (disabled) {
        wki_enable_traps(disabled);
        disabled = 0;
    }
}

/* `was_in_call` is from before the running site changed. */
static inline void note_change(bool was_in_call, wki_switch_cause cause) {
    bool is_in_call = wki_running_site.name != NULL;
    if (is_in_call != was_in_call) {
        switch_traps(is_in_call);
    }
    /* The user's own code, between calls or in a callback, sees all that was freed as free. */
    wki_defer_frees(is_in_call);
    if (wki_may_be_profiling()) {
        wki_profile_switch(&wki_running_site, cause);
    }
}

static inline bool enter(const char *name, const char *suffix, const void *caller, wki_switch_cause cause) {
    if (wki_running_site.name) {
        return false;
    }
    wki_running_site = (wki_site){name, suffix, wki_running_site.path, caller};
    note_change(false, cause);
    return true;
}

bool wki_enter_variant(const char *name, const char *suffix, const void *caller) {
    return enter(name, suffix, caller, WKI_CALL_STARTS);
}

bool wki_enter_checks(const char *name, const void *caller) {
    return enter(name, "", caller, WKI_CALL_GOES_ON);
}

bool wki_enter(const char *name, const void *caller) {
    return enter(name, "", caller, WKI_CALL_STARTS);
}

void wki_leave(bool entered) {
    if (entered) {
        wki_running_site.name = NULL;
        note_change(true, WKI_CALL_GOES_ON);
    }
}

wki_site wki_swap_site(wki_site site) {
    wki_site before = wki_running_site;
    wki_running_site = site;
    note_change(before.name != NULL, WKI_CALL_STARTS);
    return before;
}

void wki_restore_site(wki_site site) {
    bool was_in_call = wki_running_site.name != NULL;
    wki_running_site = site;
    note_change(was_in_call, WKI_CALL_GOES_ON);
}

wki_site wki_suspend(void) {
    wki_callback_depth++;
    return wki_swap_site((wki_site){.path = wki_running_site.path});
}

void wki_resume(wki_site site) {
    wki_callback_depth--;
    wki_restore_site(site);
}

const char *wki_set_module_path(const char *path) {
    const char *before = wki_running_site.path;
    wki_running_site.path = path;
    return before;
}

wki_text wki_ints_text(wk_ints ints) {
    wki_text result = {"["};
    size_t length = 1;
    for (int i = 0; i < ints.n && i < WK_MAX_RANK; i++) {
        length +=
            (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, i ? ", " : "", ints.v[i]);
    }
    result.text[length] = ']';
    return result;
}

wki_text wki_site_text(wki_site site) {
    wki_text result;
    bool in_module = site.path && site.path[0];
    snprintf(result.text, sizeof result.text, "%s%s%s%s%s", site.name ? site.name : "a call",
             site.name ? site.suffix : "", in_module ? " in '" : "", in_module ? site.path : "", in_module ? "'" : "");
    return result;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#if WICK_WITH_BACKTRACE
static void ignore_failure(void *text, const char *message, int error_number) {
    (void)text;
    (void)message;
    (void)error_number;
}

static int take_line(void *text, uintptr_t address, const char *file, int line, const char *function) {
    (void)address;
    (void)function;
    if (file && line > 0) {
        snprintf(((wki_text *)text)->text, sizeof(wki_text), "%s:%d", file_name(file), line);
    }
    return 1; /* the innermost of inlined calls is the one */
}

static void find_line(const char *address, wki_text *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct backtrace_state *state;
    pthread_mutex_lock(&lock);
    if (!state) {
        state = backtrace_create_state(NULL, 0, ignore_failure, NULL);
    }
    if (state) {
        backtrace_pcinfo(state, (uintptr_t)address, take_line, ignore_failure, text);
    }
    pthread_mutex_unlock(&lock);
}
#endif

wki_text wki_caller_text(const void *caller) {
    wki_text result = {"an unknown place"};
    if (!caller) {
        return result;
    }
    const char *address = (const char *)caller - 1; /* inside the call instruction, not after it */
    Dl_info info;
    struct link_map *object = NULL;
    if (dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) && info.dli_fname) {
        snprintf(result.text, sizeof result.text, "addr2line -e %s 0x%" PRIxPTR, file_name(info.dli_fname),
                 (uintptr_t)address - (uintptr_t)object->l_addr);
    } else {
        snprintf(result.text, sizeof result.text, "address %p", (const void *)address);
    }
#if WICK_WITH_BACKTRACE
    find_line(address, &result);
#endif
    return result;
}
