/* Using, saving and loading a recipe. */
#include "recipe.h"

#include <string.h>

#define PREFIX "classify/"

void *scope_memory(size_t count, size_t size) {
    wk_tensor *bytes = wk_zeros(WK_INTS((int64_t)count + 1, (int64_t)size), WK_U8, WK_CPU);
    return bytes ? wk_data_ptr(bytes) : NULL;
}

char *scope_text(const char *text) {
    char *copy = text ? scope_memory(strlen(text) + 1, 1) : NULL;
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

const model_kind *find_model(const char *name) {
    static const model_kind KINDS[] = {
        {"mlp", mlp_new, false, 128}, {"tiny", tiny_new, false, 128}, {"resnet", resnet_new, true, 64}};
    for (size_t i = 0; i < sizeof KINDS / sizeof KINDS[0]; i++) {
        if (strcmp(name, KINDS[i].name) == 0) {
            return &KINDS[i];
        }
    }
    return NULL;
}

wk_module *recipe_model(const recipe *self, const training_flags *flags) {
    const model_kind *kind = wk_error() ? NULL : find_model(self->model);
    if (!kind) {
        wk_error_set(WK_ERROR_UNSUPPORTED, "this version has no model '%s'", self->model ? self->model : "");
        return NULL;
    }
    wk_module *model = kind->make(wk_size(self->mean, 0), (int64_t)self->classes.n, flags->dropout);
    wk_module_to(model, flags->device);
    return wk_module_finish(model);
}

wk_dataset *recipe_prepare(const recipe *self, wk_dataset *raw) {
    wk_dataset *shaped = wk_dataset_reshape(raw, wk_shape(self->mean));
    return wk_dataset_cast(wk_dataset_normalize(shaped, self->mean, self->std), WK_F32);
}

/* A list is stored as one text with a line for each name. A table's cells never hold a carriage return, so that stands
 * for a line break inside a name. */
static const char *join_lines(wk_strings names) {
    size_t size = 1;
    for (size_t i = 0; i < names.n; i++) {
        size += strlen(names.v[i]) + 1;
    }
    char *text = scope_memory(size, 1);
    char *out = text;
    for (size_t i = 0; text && i < names.n; i++) {
        for (const char *c = names.v[i]; *c; c++) {
            *out++ = (char)(*c == '\n' ? '\r' : *c);
        }
        *out++ = '\n';
    }
    return text;
}

static wk_strings split_lines(const char *stored) {
    char *text = scope_text(stored);
    size_t count = 0;
    for (const char *c = text; c && *c; c++) {
        count += *c == '\n';
    }
    const char **names = scope_memory(count, sizeof *names);
    for (size_t i = 0; names && i < count; i++) {
        for (names[i] = text; *text != '\n'; text++) {
            *text = (char)(*text == '\r' ? '\n' : *text);
        }
        *text++ = '\0';
    }
    return (wk_strings){names, names ? count : 0};
}

wk_status recipe_state(const recipe *self, wk_state *state) {
    wk_scope scope = wk_scope_begin();
    wk_state_require_text(state, PREFIX, "model", self->model, "resume with the --model that the run began with");
    wk_state_add_text(state, PREFIX, "label", self->label);
    wk_state_add_text(state, PREFIX, "classes", join_lines(self->classes));
    wk_state_add_text(state, PREFIX, "columns", join_lines(self->columns));
    wk_state_add_tensor(state, PREFIX, "mean", self->mean);
    wk_state_add_tensor(state, PREFIX, "std", self->std);
    wk_scope_end(scope, NULL);
    return wk_error();
}

wk_status recipe_load(recipe *self, const char *checkpoint) {
    wk_load_options options = WK_LOAD_DEFAULTS;
    options.prefix = PREFIX;
    wk_state *state = wk_checkpoint_read(checkpoint, &options);
    if (state && wk_state_len(state) == 0) {
        wk_error_set(WK_ERROR_MISMATCH, "'%s' was not saved by wick-classify: it has no class names", checkpoint);
    }
    self->model = scope_text(wk_state_get_text(state, PREFIX "model"));
    self->label = scope_text(wk_state_get_text(state, PREFIX "label"));
    self->classes = split_lines(wk_state_get_text(state, PREFIX "classes"));
    self->columns = split_lines(wk_state_get_text(state, PREFIX "columns"));
    self->mean = wk_state_get_tensor(state, PREFIX "mean");
    self->std = wk_state_get_tensor(state, PREFIX "std");
    wk_state_free(state);
    return wk_error();
}
