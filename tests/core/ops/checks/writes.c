/* Checks of where an op's results go: aliases, the in-place and out forms, and overlap. */
#include <stdlib.h>

#include "tests/core/ops/checks.h"

static bool shares_counter(wk_tensor *a, const wk_tensor *b) {
    uint64_t before = wk_version(b);
    wk_increment_version(a);
    return wk_version(b) != before;
}

/* 0 for what no op may return, such as a view with a counter of its own. */
static op_alias relation(wk_tensor *result, const wk_tensor *operand) {
    if (result == operand) {
        return IS_SELF;
    }
    bool storage = operand && wk_shares_storage(result, operand), counter = operand && shares_counter(result, operand);
    if (wk_is_view(result)) {
        return storage && counter ? IS_VIEW : 0;
    }
    if (storage) {
        return counter ? IS_DETACHED : IS_SAME_STORAGE;
    }
    return counter ? 0 : IS_NEW;
}

static void check_relations(const op_trial *trial, int index) {
    wk_tensor *result = trial->results[index];
    op_alias alias = relation(result, trial->tensors[0]);
    op_expect(trial, alias & (trial->row->aliases ? trial->row->aliases : IS_NEW), "result %d is alias kind %d", index,
              alias);
    for (int i = 1; alias == IS_NEW && i < trial->sample.operand_count; i++) {
        op_expect(trial, relation(result, trial->tensors[i]) == IS_NEW, "result %d aliases operand %d", index, i);
    }
    for (int i = 0; alias == IS_NEW && i < index; i++) {
        op_expect(trial, relation(result, trial->results[i]) == (trial->row->one_buffer ? IS_SAME_STORAGE : IS_NEW),
                  "results %d and %d do not alias as declared", i, index);
        op_expect(trial, !trial->row->one_buffer || wk_data_ptr(result) != wk_data_ptr(trial->results[i]),
                  "results %d and %d are one element", i, index);
    }
}

void op_check_aliases(const op_trial *given) {
    for (int layout = 0; layout < (given->row->reads_strides ? 1 : LAYOUT_COUNT); layout++) {
        op_trial trial = *given;
        trial.layouts[0] = layout;
        trial.wanted = layout % 2 ? op_differentiable(given->row) : 0;
        op_prepare(&trial);
        for (int i = op_call_accepted(&trial) ? trial.result_count : 0; i-- > 0;) {
            check_relations(&trial, i);
        }
    }
}

void op_check_in_place(const op_trial *given) {
    op_trial trial = *given, fresh;
    trial.wanted = op_differentiable(given->row);
    op_baseline(&trial, &fresh);
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        for (int i = 0; i < op_destination_count(given); i++) {
            trial.layouts[i] = layout;
        }
        op_prepare(&trial);
        if (!op_call_accepted(&trial)) {
            continue;
        }
        op_backward(&trial);
        bool differentiated = op_settle(&trial);
        if (op_expect(&trial, differentiated, "%s", trial.message)) {
            op_agree_with(&trial, &fresh, 1);
        }
        for (int i = 0; i < op_destination_count(given); i++) {
            op_geometry geometry = op_geometry_of(given->sample.operands[i].shape, layout, REPEAT_NONE);
            op_expect(&trial, op_gaps_are_intact(trial.buffers[i], geometry), "writes outside its destination");
        }
    }
}

void op_check_out(const op_trial *given) {
    op_trial fresh;
    op_baseline(given, &fresh);
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
        op_trial trial = *given;
        snprintf(trial.note, sizeof trial.note, "out %s", op_layout_names[layout]);
        op_geometry geometry = op_geometry_of(wk_shape(fresh.results[0]), layout, REPEAT_NONE);
        wk_tensor *buffers[OP_MAX_OUTS] = {NULL};
        for (int i = 0; i < fresh.result_count; i++) {
            trial.out[i] = op_lay_out(NULL, geometry, wk_dtype_of(fresh.results[i]), given->run->device, &buffers[i]);
        }
        op_prepare(&trial);
        if (op_call_accepted(&trial)) {
            op_agree_with(&trial, &fresh, 1);
            for (int i = 0; i < fresh.result_count; i++) {
                op_expect(&trial, op_gaps_are_intact(buffers[i], geometry), "writes outside its destination");
            }
        }
    }
}

typedef struct {
    op_layout layout;
    int64_t destination_offset, operand_offset;
    const char *words;
} placement;

static const placement placements[] = {
    {LAYOUT_ROW_MAJOR, 1, 0, "one element after"},
    {LAYOUT_ROW_MAJOR, 0, 0, "on top of"},
    {LAYOUT_ROW_MAJOR, 0, 1, "one element before"},
    {LAYOUT_COLUMN_MAJOR, 0, 0, "transposed over"},
};

/* Puts a destination and an operand in one buffer, and compares the call with one on copies of the two. */
static void check_placement(const op_trial *given, int destination, int operand, const placement *place) {
    op_trial trial = *given;
    snprintf(trial.note, sizeof trial.note, "destination %d %s operand %d", destination, place->words, operand);
    op_prepare_any_form(&trial);
    wk_tensor **target = given->form == OP_OUT ? &trial.out[destination] : &trial.tensors[destination];
    wk_tensor *source = trial.tensors[operand];
    if (!*target || wk_dtype_of(*target) != wk_dtype_of(source) || wk_numel(source) == 0) {
        return;
    }
    op_geometry written = op_geometry_of(wk_shape(*target), place->layout, REPEAT_NONE);
    op_geometry read = op_geometry_of(wk_shape(source), LAYOUT_ROW_MAJOR, REPEAT_NONE);
    int64_t extent = 1 + (written.extent > read.extent ? written.extent : read.extent);
    double *cells = op_values_new(extent), *values = op_operand_values(given, operand);
    for (int64_t i = 0; i < extent; i++) {
        cells[i] = values[(i + read.extent - place->operand_offset) % read.extent];
    }
    wk_tensor *buffer = wk_from_array(cells, WK_INTS(extent), WK_F64, given->run->device);
    buffer = wk_to_dtype(buffer, wk_dtype_of(source));
    free(cells);
    free(values);
    *target = wk_as_strided(buffer, written.shape, written.strides, place->destination_offset);
    trial.tensors[operand] = wk_as_strided(buffer, read.shape, read.strides, place->operand_offset);

    op_trial apart = trial;
    for (int i = 0; i < given->sample.operand_count; i++) {
        bool copied = trial.tensors[i] && given->sample.operands[i].fill != FILL_SCALAR;
        apart.tensors[i] = copied ? wk_clone(trial.tensors[i]) : trial.tensors[i];
    }
    for (int i = 0; i < OP_MAX_OUTS && trial.out[i]; i++) {
        apart.out[i] = wk_clone(trial.out[i]);
    }
    op_call(&apart);
    wk_generator_set(given->run->generator, OP_SEED, 0);
    op_call(&trial);
    bool accepted = op_settle(&trial);
    if (op_expect(&trial, accepted, "refused: %s", trial.message)) {
        op_agree_with(&trial, &apart, 1);
    }
}

void op_check_overlap(const op_trial *given) {
    int destinations = given->form == OP_OUT ? OP_MAX_OUTS : op_destination_count(given);
    size_t places = given->sample.kind == SAMPLE_LARGE ? 1 : sizeof placements / sizeof placements[0];
    for (int i = 0; i < given->sample.operand_count && !given->row->changes_geometry; i++) {
        if (op_writes(given, i) || given->sample.operands[i].fill == FILL_SCALAR) {
            continue;
        }
        for (int destination = 0; destination < destinations; destination++) {
            for (size_t place = 0; place < places; place++) {
                wk_scope scope = wk_scope_begin();
                check_placement(given, destination, i, &placements[place]);
                wk_scope_end(scope, NULL);
            }
        }
    }
}
