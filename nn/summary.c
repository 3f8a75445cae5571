/* Printing a model: as PyTorch does, and as a table of shapes and sizes. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <wick/autograd.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/runtime/c_locale.h"
#include "core/runtime/scope.h"
#include "nn/module.h"

enum { INDENT = 2, GAP = 3 };

static const char *settings_of(const wk_module *module) {
    return module->extra_repr ? module->extra_repr : "";
}

static wk_status check_arguments(const wk_module *module, const FILE *file, const char *call) {
    if (!wki_module_check(module, call) && !file) {
        wk_error_set(WK_ERROR_ARGUMENT, "%s(): the file is NULL", call);
    }
    return wk_error();
}

static wk_status flush(FILE *file, const char *call) {
    if (fflush(file) != 0 || ferror(file)) {
        wk_error_set(WK_ERROR_IO, "%s(): writing failed: %s", call, strerror(errno));
    }
    return wk_error();
}

static void print_tree(const wk_module *module, int indent, FILE *file) {
    wki_members children = module->members[WKI_CHILD];
    if (children.n == 0) {
        fprintf(file, "%s(%s)\n", module->type_name, settings_of(module));
        return;
    }
    fprintf(file, "%s(\n", module->type_name);
    if (*settings_of(module)) {
        fprintf(file, "%*s%s\n", indent + INDENT, "", settings_of(module));
    }
    for (size_t i = 0; i < children.n; i++) {
        fprintf(file, "%*s(%s): ", indent + INDENT, "", children.v[i].name);
        print_tree(children.v[i].child, indent + INDENT, file);
    }
    fprintf(file, "%*s)\n", indent, "");
}

wk_status wk_module_print(const wk_module *module, FILE *file) {
    if (check_arguments(module, file, "module_print")) {
        return wk_error();
    }
    print_tree(module, 0, file);
    return flush(file, "module_print");
}

typedef struct {
    int64_t elements, frozen, bytes;
} tally;

static tally tally_of(wk_tensors tensors) {
    tally sum = {0};
    for (size_t i = 0; i < tensors.n; i++) {
        int64_t count = wk_numel(tensors.v[i]);
        sum.elements += count;
        sum.frozen += wk_requires_grad(tensors.v[i]) ? 0 : count;
        sum.bytes += count * (int64_t)wk_dtype_size(wk_dtype_of(tensors.v[i]));
    }
    return sum;
}

int64_t wk_num_parameters(const wk_module *module, bool only_trainable) {
    wki_module_check(module, "num_parameters");
    wk_scope scope = wk_scope_begin();
    tally sum = tally_of(wk_parameters(module));
    wk_scope_end(scope, NULL);
    return sum.elements - (only_trainable ? sum.frozen : 0);
}

/* The table */

/* Adds to a text, which ends in "..." once it is full. */
static void append(wki_text *to, const char *format, ...) WK_PRINTF(2, 3);
static void append(wki_text *to, const char *format, ...) {
    size_t used = strlen(to->text);
    va_list arguments;
    va_start(arguments, format);
    locale_t hosts = wki_use_c_locale();
    int length = vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
    uselocale(hosts);
    va_end(arguments);
    if (used + (size_t)length >= sizeof to->text) {
        memcpy(to->text + sizeof to->text - sizeof "...", "...", sizeof "...");
    }
}

/* 1,234,567 */
static wki_text count_text(int64_t count) {
    wki_text text = count < 1000 ? (wki_text){""} : count_text(count / 1000);
    append(&text, count < 1000 ? "%" PRId64 : ",%03" PRId64, count % 1000);
    return text;
}

static wki_text bytes_text(int64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    while (unit + 1 < sizeof units / sizeof *units && bytes >> (10 * (unit + 1)) > 0) {
        unit++;
    }
    wki_text text = {""};
    append(&text, "%.*f %s", unit > 0, (double)bytes / (double)(INT64_C(1) << 10 * unit), units[unit]);
    return text;
}

/* One place in the tree. A module that sits in several has a row for each. */
typedef struct {
    wk_module *module;
    wki_text layer, shapes, count, notes;
} row;

typedef struct {
    wki_forward_watcher watcher;
    row *rows; /* the first is the heading */
    size_t row_count;
    /* Each once, in the order in which the rows meet them, and how many they have met. */
    wk_tensors parameters;
    wk_strings names;
    size_t met;
} table;

static size_t count_places(const wk_module *module) {
    size_t count = 1;
    for (size_t i = 0; i < module->members[WKI_CHILD].n; i++) {
        count += count_places(module->members[WKI_CHILD].v[i].child);
    }
    return count;
}

static void meet_parameter(table *t, row *r, wki_member parameter) {
    if (t->met < t->parameters.n && t->parameters.v[t->met] == parameter.tensor) {
        t->met++;
        return;
    }
    size_t first = 0;
    while (t->parameters.v[first] != parameter.tensor) {
        first++;
    }
    append(&r->notes, "%s%s tied to %s", *r->notes.text ? ", " : "", parameter.name, t->names.v[first]);
}

/* `name` is NULL for the root. */
static void add_rows(table *t, wk_module *module, const char *name, int indent) {
    row *r = &t->rows[t->row_count++];
    r->module = module;
    if (name) {
        append(&r->layer, "%*s(%s): ", indent, "", name);
    }
    wki_members children = module->members[WKI_CHILD];
    append(&r->layer, children.n && !*settings_of(module) ? "%s%s" : "%s(%s)", module->type_name, settings_of(module));
    size_t first = t->met;
    for (size_t i = 0; i < module->members[WKI_PARAMETER].n; i++) {
        meet_parameter(t, r, module->members[WKI_PARAMETER].v[i]);
    }
    for (size_t i = 0; i < children.n; i++) {
        add_rows(t, children.v[i].child, children.v[i].name, indent + INDENT);
    }
    tally sum = t->met > first ? tally_of((wk_tensors){t->parameters.v + first, t->met - first}) : (tally){0};
    r->count = count_text(sum.elements);
    if (sum.frozen > 0) {
        append(&r->notes, "%s%s frozen", *r->notes.text ? ", " : "",
               sum.frozen < sum.elements ? count_text(sum.frozen).text : "all");
    }
}

/* A module's runs fill its rows in turn. */
static void note_shapes(wki_forward_watcher *watcher, const wk_module *module, wk_tensors outputs) {
    table *t = (table *)watcher;
    row *r = t->rows;
    while (r < t->rows + t->row_count && (r->module != module || *r->shapes.text)) {
        r++;
    }
    for (size_t i = 0; r < t->rows + t->row_count && i < outputs.n; i++) {
        append(&r->shapes, "%s%s", i ? ", " : "", outputs.v[i] ? wki_ints_text(wk_shape(outputs.v[i])).text : "none");
    }
}

/* A buffer that a copy stands in for. They make a stack, so a module that has two rows gets its own back last. */
typedef struct stand_in {
    struct stand_in *below;
    wk_module *module;
    size_t index;
    wk_tensor *original;
} stand_in;

static stand_in *put_copies_of_buffers(const table *t) {
    stand_in *top = NULL;
    for (const row *r = t->rows + 1; r < t->rows + t->row_count; r++) {
        wki_members buffers = r->module->members[WKI_BUFFER];
        for (size_t i = 0; i < buffers.n; i++) {
            wk_tensor *copy = wk_clone(buffers.v[i].tensor);
            stand_in *next = copy ? wki_scope_alloc(1, sizeof *next) : NULL;
            if (next) {
                *next = (stand_in){top, r->module, i, buffers.v[i].tensor};
                buffers.v[i].tensor = copy;
                top = next;
            }
        }
    }
    return top;
}

static void run_example(table *t, wk_module *module, wk_tensors inputs) {
    bool grad_enabled = wk_set_grad_enabled(false);
    uint64_t seed = wk_generator_get_seed(NULL);
    uint64_t offset = wk_generator_get_offset(NULL);
    const wki_module_modes *modes = wki_module_save_modes(module);
    wk_tensor **copies = wki_scope_alloc(inputs.n, sizeof *copies);
    for (size_t i = 0; copies && i < inputs.n; i++) {
        copies[i] = inputs.v[i] ? wk_clone(inputs.v[i]) : NULL;
    }
    stand_in *stand_ins = put_copies_of_buffers(t);
    wki_forward_watcher *outer = wki_watch_forwards(&t->watcher);
    wk_module_eval(module);

    wk_forward_many(module, (wk_tensors){copies, inputs.n});

    wki_module_restore_modes(modes);
    wki_watch_forwards(outer);
    for (const stand_in *s = stand_ins; s; s = s->below) {
        s->module->members[WKI_BUFFER].v[s->index].tensor = s->original;
    }
    wk_generator_set(NULL, seed, offset);
    wk_set_grad_enabled(grad_enabled);
}

static int widest(int width, const wki_text *text) {
    return (int)strlen(text->text) > width ? (int)strlen(text->text) : width;
}

static void print_rows(const table *t, FILE *file) {
    int layer = 0;
    int shapes = 0;
    int count = 0;
    for (const row *r = t->rows; r < t->rows + t->row_count; r++) {
        layer = widest(layer, &r->layer);
        shapes = widest(shapes, &r->shapes);
        count = widest(count, &r->count);
    }
    for (const row *r = t->rows; r < t->rows + t->row_count; r++) {
        fprintf(file, "%-*s%-*s%*s%*s%s\n", layer + GAP, r->layer.text, shapes ? shapes + GAP : 0, r->shapes.text,
                count, r->count.text, *r->notes.text ? GAP : 0, "", r->notes.text);
    }
}

static void print_totals(tally parameters, tally buffers, FILE *file) {
    fprintf(file, "\nParameters: %s (%s), %s trainable, %s frozen\n", count_text(parameters.elements).text,
            bytes_text(parameters.bytes).text, count_text(parameters.elements - parameters.frozen).text,
            count_text(parameters.frozen).text);
    if (buffers.elements > 0) {
        fprintf(file, "Buffers: %s (%s)\n", count_text(buffers.elements).text, bytes_text(buffers.bytes).text);
    }
}

wk_status wk_module_summary(wk_module *module, wk_tensors inputs, FILE *file) {
    if (inputs.n > 0 && !inputs.v) {
        wk_error_set(WK_ERROR_ARGUMENT, "module_summary(): the list of inputs is NULL");
    }
    if (check_arguments(module, file, "module_summary")) {
        return wk_error();
    }
    wk_scope scope = wk_scope_begin();
    table t = {
        .watcher = {note_shapes}, .rows = wki_scope_alloc(1 + count_places(module), sizeof(row)), .row_count = 1};
    t.parameters = wk_named_parameters(module, &t.names);
    tally buffers = tally_of(wk_buffers(module));
    if (t.rows && !wk_error()) {
        t.rows[0] = (row){.layer = {"Layer"}, .count = {"Parameters"}};
        add_rows(&t, module, NULL, 0);
        if (inputs.n > 0) {
            append(&t.rows[0].shapes, "Output");
            run_example(&t, module, inputs);
        }
    }
    if (t.rows && !wk_error()) {
        print_rows(&t, file);
        print_totals(tally_of(t.parameters), buffers, file);
        flush(file, "module_summary");
    }
    wk_scope_end(scope, NULL);
    return wk_error();
}
