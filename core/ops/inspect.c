/* Printing tensors, and comparing them whole. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <wick/device.h>
#include <wick/inspect.h>

#include "core/ops/op.h"
#include "core/runtime/c_locale.h"

/* PyTorch's print options. */
enum { MOST_SHOWN_WHOLE = 1000, EDGE = 3, LINE_WIDTH = 80 };

typedef struct {
    FILE *file;
    wk_dtype dtype;
    wk_ints shape, shown;
    const void *values; /* the shown ones: float64, or int64 if the dtype is not floating point */
    int64_t next;
    int width;
} printer;

typedef struct {
    char text[32];
} number;

static number spell(const printer *p, int64_t index) {
    number n;
    if (wk_dtype_is_floating_point(p->dtype)) {
        double value = ((const double *)p->values)[index];
        locale_t hosts = wki_use_c_locale();
        snprintf(n.text, sizeof n.text, "%.6g", isnan(value) ? fabs(value) : value);
        uselocale(hosts);
    } else if (p->dtype == WK_BOOL) {
        snprintf(n.text, sizeof n.text, "%s", ((const int64_t *)p->values)[index] ? "true" : "false");
    } else {
        snprintf(n.text, sizeof n.text, "%" PRId64, ((const int64_t *)p->values)[index]);
    }
    return n;
}

/* Before item i of a dimension: a space in a row that has room, and else a line, or two between matrices. */
static void separate(const printer *p, int dim, int64_t i) {
    int inner = p->shape.n - 1 - dim;
    if (inner == 0 && i % ((LINE_WIDTH - p->shape.n) / (p->width + 1)) != 0) {
        fputc(' ', p->file);
    } else {
        fprintf(p->file, "%s%*s", inner > 1 ? "\n\n" : "\n", dim + 1, "");
    }
}

static void print_values(printer *p, int dim) { /* NOLINT(misc-no-recursion): as deep as the rank */
    if (dim == p->shape.n) {
        fprintf(p->file, "%*s", p->width, spell(p, p->next++).text);
        return;
    }
    fputc('[', p->file);
    for (int64_t i = 0; i < p->shown.v[dim]; i++) {
        if (i > 0) {
            separate(p, dim, i);
        }
        if (i == EDGE && p->shown.v[dim] < p->shape.v[dim]) {
            fputs("...", p->file);
            separate(p, dim, i);
        }
        print_values(p, dim + 1);
    }
    fputc(']', p->file);
}

static wk_status gather_shown(printer *p, wk_tensor *t) {
    bool is_abridged = wk_numel(t) > MOST_SHOWN_WHOLE;
    t = wk_detach(t);
    for (int d = 0; is_abridged && d < p->shape.n; d++) {
        if (p->shape.v[d] > (int64_t)2 * EDGE) {
            t = wk_cat(WK_TENSORS(wk_slice(t, d, 0, EDGE, 1), wk_slice(t, d, -EDGE, INT64_MAX, 1)), d);
        }
    }
    p->shown = wk_shape(t);
    int64_t count = wk_numel(t);
    void *values = wki_scope_alloc((size_t)count, sizeof(double));
    p->values = values;
    wk_to_array(t, values, (size_t)count, wk_dtype_is_floating_point(p->dtype) ? WK_F64 : WK_I64);
    for (int64_t i = 0; i < count && !wk_error(); i++) {
        int width = (int)strlen(spell(p, i).text);
        p->width = width > p->width ? width : p->width;
    }
    return wk_error();
}

wk_status wk_print(wk_tensor *t, FILE *file) {
    bool entered = wki_enter("print", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    printer p = {.file = file, .dtype = wk_dtype_of(t), .shape = wk_shape(t)};
    if (!file) {
        wki_fail(WK_ERROR_ARGUMENT, "the file is NULL");
    } else if (gather_shown(&p, t) == WK_OK) {
        fprintf(file, "%s %s on %s%s\n", wk_dtype_name(p.dtype), wki_shape_text(t).text,
                wk_device_name(wk_device_of(t)), wk_requires_grad(t) ? ", requires grad" : "");
        if (wk_numel(t) == 0) {
            fputs("[]", file);
        } else {
            print_values(&p, 0);
        }
        if (fputc('\n', file) == EOF || ferror(file)) {
            wki_fail(WK_ERROR_IO, "the file could not be written");
        }
    }
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_error();
}

bool wk_equal(wk_tensor *a, wk_tensor *b) {
    bool entered = wki_enter("equal", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wk_ints shapes[] = {wk_shape(a), wk_shape(b)};
    bool is_equal = wki_same_shape(&shapes[0], &shapes[1]) && wk_item(wk_all(wk_eq(a, b))) == 1;
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return is_equal;
}

bool wk_allclose(wk_tensor *a, wk_tensor *b, double rtol, double atol) {
    bool entered = wki_enter("allclose", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    if (!(rtol >= 0 && atol >= 0)) {
        wki_fail(WK_ERROR_ARGUMENT, "rtol and atol must be 0 or more, not %g and %g", rtol, atol);
    }
    a = wk_to_dtype(wk_detach(a), WK_F64);
    b = wk_to_dtype(wk_detach(b), WK_F64);
    wk_tensor *are_finite = wk_logical_and(wk_isfinite(a), wk_isfinite(b));
    wk_tensor *is_near = wk_le(wk_abs(wk_sub(a, b)), wk_add_scalar(wk_mul_scalar(wk_abs(b), rtol), atol));
    bool is_close = wk_item(wk_all(wk_logical_or(wk_eq(a, b), wk_logical_and(are_finite, is_near)))) == 1;
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return is_close;
}
