/* Keeping a run's curves in bounded memory, and in its state. */
#include "train/loop/curves.h"

#include <math.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/list.h"
#include "train/loop/words.h"

enum { POINT_NUMBERS = sizeof(wki_point) / sizeof(double) };

/* Larger values are drawn as this one, so that their sums and differences are finite. */
static const double LARGEST = 1e300;

wk_curves *wk_curves_new(void) {
    return wk_error() ? NULL : wki_alloc_zeroed(1, sizeof(wk_curves));
}

void wk_curves_free(wk_curves *curves) {
    if (curves) {
        wki_free(curves->v);
        wki_free(curves);
    }
}

static wki_curve *find_or_add(wk_curves *curves, const char *name) {
    for (size_t i = 0; i < curves->n; i++) {
        if (strcmp(curves->v[i].name, name) == 0) {
            return &curves->v[i];
        }
    }
    name = wki_intern(name);
    if (!name || wki_reserve(&curves->v, &curves->capacity, curves->n + 1, sizeof *curves->v)) {
        return NULL;
    }
    curves->v[curves->n].name = name;
    curves->v[curves->n].count = 0;
    return &curves->v[curves->n++];
}

static wki_point merged(wki_point a, wki_point b) {
    wki_point both = a.finite > 0 ? a : b;
    if (a.finite > 0 && b.finite > 0) {
        both.finite = a.finite + b.finite;
        both.mean = a.mean + (b.mean - a.mean) * (b.finite / both.finite);
        both.low = fmin(a.low, b.low);
        both.high = fmax(a.high, b.high);
    }
    both.first_step = a.first_step;
    both.last_step = b.last_step;
    both.count = a.count + b.count;
    return both;
}

static void add_value(wki_curve *curve, double step, double value) {
    double drawn = isfinite(value) ? fmax(-LARGEST, fmin(value, LARGEST)) : 0;
    wki_point point = {step, step, 1, isfinite(value) ? 1 : 0, drawn, drawn, drawn};
    wki_point *points = curve->points;
    if (curve->count > 0 && points[curve->count - 1].count < points[0].count) {
        points[curve->count - 1] = merged(points[curve->count - 1], point);
        return;
    }
    if (curve->count == WKI_MOST_POINTS) {
        curve->count /= 2;
        for (size_t i = 0; i < curve->count; i++) {
            points[i] = merged(points[2 * i], points[2 * i + 1]);
        }
    }
    points[curve->count++] = point;
}

static void add_values(wk_curves *curves, int64_t step, wk_metrics values) {
    size_t before = curves->n;
    for (size_t i = 0; i < values.n; i++) {
        if (!find_or_add(curves, values.v[i].name)) {
            curves->n = before;
            return;
        }
    }
    for (size_t i = 0; i < values.n; i++) {
        add_value(find_or_add(curves, values.v[i].name), (double)step, values.v[i].value);
    }
    curves->step = step;
}

wk_status wk_curves_add(wk_curves *curves, int64_t step, wk_metrics values) {
    bool entered = wki_enter("curves_add", WKI_CALLER);
    if (!curves) {
        wki_fail(WK_ERROR_ARGUMENT, "the curves are NULL");
    } else if (!wki_check_metrics(curves->step, step, values)) {
        add_values(curves, step, values);
    }
    wki_leave(entered);
    return wk_error();
}

/* Written so that a NaN fails. */
static bool is_sound(const wki_point *point) {
    return point->first_step >= 0 && point->first_step <= point->last_step && point->last_step < 0x1p63 &&
           point->finite >= 0 && point->finite <= point->count && point->count >= 1 && point->count < 0x1p63 &&
           fabs(point->mean) <= LARGEST && fabs(point->low) <= LARGEST && fabs(point->high) <= LARGEST;
}

static void parse(wk_curves *curves, const char *text) {
    double numbers[POINT_NUMBERS];
    for (const char *name = NULL; (name = wki_read_row(&text, numbers, POINT_NUMBERS));) {
        wki_point point;
        memcpy(&point, numbers, sizeof point);
        wki_curve *curve = find_or_add(curves, name);
        if (!curve || curve->count == WKI_MOST_POINTS || !is_sound(&point)) {
            wki_fail(WK_ERROR_FORMAT, "the stored curve of '%s' is damaged", name);
            return;
        }
        curve->points[curve->count++] = point;
        curves->step = (int64_t)fmax((double)curves->step, point.last_step);
    }
}

static void take_points(const char *text, void *user) {
    wk_curves *curves = user;
    wk_curves loaded = {0};
    parse(&loaded, text);
    wki_free(wk_error() ? loaded.v : curves->v);
    *curves = wk_error() ? *curves : loaded;
}

wk_status wk_curves_state(wk_curves *curves, wk_state *state, const char *prefix) {
    bool entered = wki_enter("curves_state", WKI_CALLER);
    if (!curves) {
        wki_fail(WK_ERROR_ARGUMENT, "the curves are NULL");
    }
    wki_string text = {0};
    for (size_t k = 0; curves && k < curves->n; k++) {
        for (size_t i = 0; i < curves->v[k].count; i++) {
            double numbers[POINT_NUMBERS];
            memcpy(numbers, &curves->v[k].points[i], sizeof numbers);
            wki_string_add_row(&text, numbers, POINT_NUMBERS, curves->v[k].name);
        }
    }
    wki_state_add_live_text(state, prefix, "points", text.text ? text.text : "", take_points, curves);
    wki_free(text.text);
    wki_leave(entered);
    return wk_error();
}
