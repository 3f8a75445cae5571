/* Switches that start from an environment variable. */
#ifndef WICK_CORE_RUNTIME_SETTINGS_H
#define WICK_CORE_RUNTIME_SETTINGS_H

#include <stdbool.h>

typedef enum { WKI_SWITCH_UNREAD, WKI_SWITCH_OFF, WKI_SWITCH_ON } wki_switch;

/* Whether the variable is set to anything but "" and "0". */
bool wki_environment_flag(const char *variable);

/* Caps the default of wk_get_num_threads, for all threads. It never raises the cap. */
void wki_limit_threads(int count);

/* Has wk_shutdown call `hook` first. There is room for one. */
void wki_at_shutdown(void (*hook)(void));

static inline bool wki_switch_get(wki_switch *value, const char *variable) {
    if (*value == WKI_SWITCH_UNREAD) {
        *value = wki_environment_flag(variable) ? WKI_SWITCH_ON : WKI_SWITCH_OFF;
    }
    return *value == WKI_SWITCH_ON;
}

/* Returns what it was. */
static inline bool wki_switch_set(wki_switch *value, const char *variable, bool on) {
    bool before = wki_switch_get(value, variable);
    *value = on ? WKI_SWITCH_ON : WKI_SWITCH_OFF;
    return before;
}

#endif
