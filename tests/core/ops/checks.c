/* The list of checks, and the loop that hands each one its trials. */
#include "tests/core/ops/checks.h"

const op_check op_checks[OP_CHECK_COUNT] = {
    {"values are PyTorch's", op_check_reference, SAMPLES_ACCEPTED | SAMPLES_REFUSED, FORMS_RECORDED, false, true,
     CHECK_WITH_ANSWERS},
    {"dtypes promote as in PyTorch", op_check_dtypes, SAMPLES_ACCEPTED, FORMS_RECORDED, false, true, CHECK_CPU},
    {"strides change nothing", op_check_layouts, SAMPLES_ACCEPTED, FORMS_RECORDED, true, false, CHECK_ANY_DEVICE},
    {"threads change no bit", op_check_threads, SAMPLE_LARGE, FORMS_RECORDED, true, false, CHECK_CPU},
    {"random values follow their distribution", op_check_distribution, SAMPLE_LARGE, FORMS_RECORDED, true, false,
     CHECK_CPU},
    {"gradients match differences", op_check_gradients, SAMPLES_SMALL, FORMS_RECORDED, false, false, CHECK_CPU},
    {"a later write leaves gradients right or refused", op_check_saved, SAMPLES_SMALL, FORMS_RECORDED, false, true,
     CHECK_CPU},
    {"results alias as declared", op_check_aliases, SAMPLES_SMALL, FORMS_FRESH, true, false, CHECK_CPU},
    {"in place equals fresh", op_check_in_place, SAMPLES_ACCEPTED, FORMS_IN_PLACE, true, false, CHECK_ANY_DEVICE},
    {"out equals fresh", op_check_out, SAMPLES_ACCEPTED, FORMS_OUT, true, false, CHECK_ANY_DEVICE},
    {"a destination may overlap an operand", op_check_overlap, SAMPLES_ACCEPTED, FORMS_IN_PLACE | FORMS_OUT, true,
     false, CHECK_ANY_DEVICE},
    {"a bad destination is refused", op_check_bad_destinations, SAMPLES_SMALL, FORMS_IN_PLACE | FORMS_OUT, false, false,
     CHECK_CPU},
    {"out refuses what requires grad", op_check_out_requires_grad, SAMPLES_SMALL, FORMS_OUT, false, false, CHECK_CPU},
    {"bad arguments are refused", op_check_bad_samples, SAMPLES_REFUSED, FORMS_ALL, false, false, CHECK_ANY_DEVICE},
    {"NULL and a pending error are refused", op_check_null_and_pending, SAMPLES_SMALL, FORMS_ALL, false, false,
     CHECK_CPU},
};

const op_check op_device_checks[OP_DEVICE_CHECK_COUNT] = {
    {"values and gradients are the CPU's, and repeat", op_check_against_cpu, SAMPLES_ACCEPTED, FORMS_RECORDED, false,
     false, CHECK_ANY_DEVICE},
    {"operands on two devices are refused, or right", op_check_two_devices, SAMPLES_SMALL, FORMS_RECORDED, false, false,
     CHECK_ANY_DEVICE},
};

unsigned op_differentiable(const op_row *row) {
    return row->gradient == GRADIENT_ANY_ORDER || row->gradient == GRADIENT_FIRST_ORDER ? OP_ALL_WANTED : 0;
}

bool op_baseline(const op_trial *trial, op_trial *baseline) {
    *baseline = (op_trial){.run = trial->run, .row = trial->row, .sample = trial->sample, .wanted = trial->wanted};
    baseline->form = trial->row->functions[OP_FRESH] ? OP_FRESH : OP_IN_PLACE;
    return op_evaluate(baseline);
}

void op_prepare_any_form(op_trial *trial) {
    op_trial fresh;
    if (trial->form == OP_OUT && op_baseline(trial, &fresh)) {
        for (int i = 0; i < fresh.result_count && i < OP_MAX_OUTS; i++) {
            trial->out[i] = wk_zeros(wk_shape(fresh.results[i]), wk_dtype_of(fresh.results[i]), trial->run->device);
        }
    }
    op_prepare(trial);
}

void op_for_each_typing(const op_trial *given, wk_dtype last, void (*check)(op_trial *trial)) {
    for (wk_dtype first = 0; first <= last; first++) {
        for (wk_dtype rest = 0; rest <= last; rest++) {
            op_trial trial = *given;
            int free_dtypes = op_sample_retype(&trial.sample, first, rest);
            if (first == rest ? free_dtypes > 0 || first == 0 : free_dtypes > 1 && trial.sample.kind == SAMPLE_MIXED) {
                wk_scope scope = wk_scope_begin();
                check(&trial);
                wk_scope_end(scope, NULL);
            }
        }
    }
}

/* Whether the op's results have the shapes of the operands that its in-place form would overwrite. If not, that form
 * must refuse. */
static bool fits_in_place(const op_trial *given, const op_trial *fresh) {
    bool fits = true;
    for (int i = 0; i < op_destination_count(given); i++) {
        const op_operand *self = &given->sample.operands[i];
        if (self->fill == FILL_SCALAR) {
            return false;
        }
        fits &= given->row->changes_geometry || op_same_ints(wk_shape(fresh->results[i]), self->shape);
    }
    if (!fits) {
        op_trial trial = *given;
        op_prepare(&trial);
        op_call_refused(&trial, WK_OK);
    }
    return fits;
}

static bool applies(const op_trial *trial, wk_dtype dtype) {
    if (trial->sample.kind & SAMPLES_REFUSED) {
        return true;
    }
    op_trial baseline;
    if (!op_baseline(trial, &baseline)) {
        op_expect(&baseline, dtype != WK_F64, "refused: %s", baseline.message);
        return false;
    }
    if (trial->form != OP_IN_PLACE) {
        return true;
    }
    op_trial in_place = *trial;
    return fits_in_place(trial, &baseline) && (dtype == WK_F64 || op_evaluate(&in_place));
}

static void run_on_sample(op_run *run, const op_check *check, const op_row *row, const op_sample *sample) {
    for (wk_dtype dtype = 0; dtype <= WK_BOOL; dtype++) {
        op_trial trial = {.run = run, .row = row, .sample = *sample};
        bool free_dtype = op_sample_retype(&trial.sample, dtype, dtype) > 0;
        bool suits = sample->kind == SAMPLE_LARGE ? dtype == WK_F32 : dtype <= sample->last_dtype;
        bool chosen = check->each_dtype && free_dtype ? suits : dtype == WK_F64;
        for (trial.form = 0; chosen && trial.form < OP_FORM_COUNT; trial.form++) {
            if (row->functions[trial.form] && (check->forms >> trial.form & 1)) {
                wk_scope scope = wk_scope_begin();
                if (applies(&trial, dtype)) {
                    run->trials++;
                    check->check(&trial);
                }
                op_expect(&trial, wk_error() == WK_OK, "the check itself failed: %s", wk_error_message());
                wk_error_clear();
                wk_scope_end(scope, NULL);
            }
        }
    }
}

void op_run_check(op_run *run, const op_check *check, const op_row *row) {
    bool checking = wk_set_check_aliasing(true);
    run->generator = wk_generator_new(OP_SEED);
    op_sample sample;
    for (const char *cursor = row->samples; op_sample_next(&cursor, &sample);) {
        if (sample.kind & check->samples) {
            run_on_sample(run, check, row, &sample);
        }
    }
    wk_generator_free(run->generator);
    run->generator = NULL;
    wk_set_check_aliasing(checking);
}
