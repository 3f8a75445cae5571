/* A group's hyperparameters: reading them from options, checking, getting and setting them. */
#include <math.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "optim/optimizer.h"

static double read_field(const void *options, wki_field field) {
    const void *at = (const char *)options + field.offset;
    switch (field.type) {
    case WKI_FIELD_INT64:
        return (double)*(const int64_t *)at;
    case WKI_FIELD_ENUM:
        return *(const unsigned *)at;
    case WKI_FIELD_BOOL:
        return *(const bool *)at;
    case WKI_FIELD_INT_FLAG:
        return *(const int *)at != 0;
    default:
        return *(const double *)at;
    }
}

wki_hyperparameters wki_read_hyperparameters(const wki_rule *rule, const void *options) {
    /* The caller's struct may be an older and shorter one. */
    size_t known = *(const size_t *)rule->default_options;
    void *whole = wki_alloc(known);
    wki_hyperparameters values = {{0}};
    if (whole && !wki_options_read(memcpy(whole, rule->default_options, known), options, rule->options_name)) {
        for (int i = 0; rule->hyperparameters[i].name; i++) {
            values.v[i] = read_field(whole, rule->hyperparameters[i].field);
        }
    }
    wki_free(whole);
    return values;
}

wk_status wki_check_range(const char *name, double value, const wki_range *range) {
    if (value >= range->low && value <= range->high && (!range->is_whole || value == floor(value))) {
        return WK_OK;
    }
    if (range->text) {
        return wki_fail(WK_ERROR_ARGUMENT, "%s must %s, not %g", name, range->text, value);
    }
    if (range->is_whole && isinf(range->high)) {
        return wki_fail(WK_ERROR_ARGUMENT, "%s must be at least %g, not %g", name, range->low, value);
    }
    return wki_fail(WK_ERROR_ARGUMENT, "%s must %s in [%g, %g], not %g", name,
                    range->is_whole ? "be a whole number" : "lie", range->low, range->high, value);
}

wk_status wki_check_hyperparameters(const wki_rule *rule, const wki_hyperparameters *values) {
    for (int i = 0; rule->hyperparameters[i].name; i++) {
        if (wki_check_range(rule->hyperparameters[i].name, values->v[i], &rule->hyperparameters[i].range)) {
            return wk_error();
        }
    }
    return rule->check ? rule->check(values->v) : wk_error();
}

int wki_find_hyperparameter(const wki_rule *rule, const char *name) {
    for (int i = 0; rule->hyperparameters[i].name; i++) {
        if (strcmp(rule->hyperparameters[i].name, name) == 0) {
            return i;
        }
    }
    return -1;
}

/* The hyperparameter's position, or -1 with an error raised. */
static int require_hyperparameter(const wk_optimizer *optimizer, size_t group, const char *name, const char *call) {
    if (wki_optimizer_check(optimizer, call)) {
        return -1;
    }
    if (group >= optimizer->group_count) {
        wk_error_set(WK_ERROR_INDEX, "%s(): there is no group %zu, only 0 to %zu", call, group,
                     optimizer->group_count - 1);
        return -1;
    }
    const wki_rule *rule = optimizer->groups[group]->rule;
    int position = name ? wki_find_hyperparameter(rule, name) : -1;
    if (position < 0) {
        wk_error_set(WK_ERROR_NOT_FOUND, "%s(): %s has no hyperparameter '%s'", call, rule->name, name ? name : "");
    }
    return position;
}

double wk_optimizer_get(const wk_optimizer *optimizer, size_t group, const char *name) {
    int position = require_hyperparameter(optimizer, group, name, "optimizer_get");
    return position < 0 ? NAN : optimizer->groups[group]->values.v[position];
}

wk_status wk_optimizer_set(wk_optimizer *optimizer, size_t group, const char *name, double value) {
    int position = require_hyperparameter(optimizer, group, name, "optimizer_set");
    if (position < 0 || wki_optimizer_check_idle(optimizer, "optimizer_set")) {
        return wk_error();
    }
    wki_hyperparameters values = optimizer->groups[group]->values;
    values.v[position] = value;
    if (position == WKI_LR) {
        values.v[WKI_INITIAL_LR] = value;
    }
    bool entered = wki_enter("optimizer_set", WKI_CALLER);
    if (!wki_check_hyperparameters(optimizer->groups[group]->rule, &values)) {
        optimizer->groups[group]->values = values;
    }
    wki_leave(entered);
    return wk_error();
}
