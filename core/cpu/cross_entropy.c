/* Cross-entropy from logits, and its gradient. Forward saves each row's softmax terms, and then the divisor. */
#include <inttypes.h>

#include "core/backend/loss.h"
#include "core/cpu/lines.h"
#include "core/cpu/loss_loops.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"
#include "core/runtime/error.h"

enum { CLASS_DIM = 1, CYCLES_PER_LOGIT = 3 };

typedef struct {
    const wki_cross_entropy_args *args;
    const wki_loops *loops;
    const wki_loss_loops *smoothing; /* NULL for none */
    int64_t rows, classes;
    double *maxes, *sums; /* a row */
    double *divisor;
    /* One allocation, which starts at `targets`. */
    int64_t *targets;
    double *losses; /* a row; in backward, their gradients */
    void *weights;  /* in the compute type; NULL for all ones, but never with smoothing */
} loss_pass;

static double get_value(const loss_pass *pass, const void *values, int64_t i) {
    return pass->loops->dtype == WK_F32 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static double weight_of(const loss_pass *pass, int64_t class_index) {
    return pass->weights ? get_value(pass, pass->weights, class_index) : 1;
}

static void subtract_from_value(const loss_pass *pass, void *values, int64_t i, double amount) {
    if (pass->loops->dtype == WK_F32) {
        ((float *)values)[i] -= (float)amount;
    } else {
        ((double *)values)[i] -= amount;
    }
}

static wk_status check_targets(const loss_pass *pass) {
    for (int64_t row = 0; row < pass->rows; row++) {
        int64_t target = pass->targets[row];
        if (target != pass->args->ignore_index && (target < 0 || target >= pass->classes)) {
            return wki_fail(WK_ERROR_INDEX,
                            "target %" PRId64 " at position %" PRId64 " is out of range for %" PRId64 " classes",
                            target, row, pass->classes);
        }
    }
    return WK_OK;
}

/* Whatever it returns, the caller frees pass->targets. */
static wk_status begin_pass(loss_pass *pass, const wki_cross_entropy_args *args) {
    int64_t rows = wki_array_numel(&args->target);
    int64_t classes = args->logits.sizes[CLASS_DIM];
    bool has_weights = wki_array_present(&args->weight) || args->label_smoothing != 0;
    *pass = (loss_pass){
        .args = args,
        .loops = wki_loops_for[args->logits.dtype],
        .smoothing = args->label_smoothing != 0 ? wki_loss_loops_for(args->logits.dtype) : NULL,
        .rows = rows,
        .classes = classes,
        .maxes = args->saved.data,
        .sums = (double *)args->saved.data + rows,
        .divisor = (double *)args->saved.data + 2 * rows,
        .targets = wki_alloc_array((size_t)(2 * rows + (has_weights ? classes : 0)), sizeof(wki_wide)),
    };
    if (!pass->targets) {
        return WK_ERROR_MEMORY;
    }
    pass->losses = (double *)(pass->targets + rows);
    wki_array_load(&args->target, WK_I64, pass->targets);
    pass->weights = has_weights ? pass->losses + rows : NULL;
    if (wki_array_present(&args->weight)) {
        wki_array_load(&args->weight, pass->loops->dtype, pass->weights);
    } else if (has_weights) {
        pass->loops->load(pass->weights, &(double){1}, WK_F64, 0, classes);
    }
    return check_targets(pass);
}

static double target_share(const loss_pass *pass, int64_t row) {
    return (1 - pass->args->label_smoothing) * weight_of(pass, pass->targets[row]);
}

/* The part of some rows from the `first` of them on. */
static wki_line rows_from(const loss_pass *pass, const wki_line *rows, int64_t first, int64_t count) {
    int64_t offset = first * pass->classes * pass->loops->size;
    return (wki_line){.index = rows->index + first,
                      .out = rows->out ? (char *)rows->out + offset : NULL,
                      .in = {(const char *)rows->in[0] + offset},
                      .count = count};
}

static void forward_rows(const loss_pass *pass, const wki_line *rows) {
    double *maxes = pass->maxes + rows->index;
    double *sums = pass->sums + rows->index;
    double log_sums[WKI_BLOCK];
    pass->loops->softmax_terms(maxes, sums, rows->in[0], rows->count, pass->classes);
    wki_loops_for[WK_F64]->map[WKI_FORMULA_LOG](log_sums, (const void *[]){sums}, 0, rows->count);
    for (int64_t i = 0; i < rows->count; i++) {
        wki_line row = rows_from(pass, rows, i, 1);
        const void *x = row.in[0];
        double share = target_share(pass, row.index);
        double minus_log_softmax = maxes[i] - get_value(pass, x, pass->targets[row.index]) + log_sums[i];
        double loss = share == 0 && minus_log_softmax > 0 ? 0 : share * minus_log_softmax;
        if (pass->smoothing) {
            double sum = pass->smoothing->shortfall(x, pass->weights, pass->classes, maxes[i]) +
                         pass->smoothing->weight_sum(x, pass->weights, pass->classes) * log_sums[i];
            loss += sum * pass->args->label_smoothing / pass->smoothing->count(x, pass->classes);
        }
        pass->losses[row.index] = loss;
    }
}

static double grad_of(const loss_pass *pass, int64_t row) {
    return pass->losses[pass->args->reduction == WK_REDUCTION_NONE ? row : 0];
}

static void backward_rows(const loss_pass *pass, const wki_line *rows) {
    double smooth_shares[WKI_BLOCK];
    double factors[WKI_BLOCK];
    for (int64_t i = 0; i < rows->count; i++) {
        wki_line row = rows_from(pass, rows, i, 1);
        double all_shares = target_share(pass, row.index);
        if (pass->smoothing) {
            smooth_shares[i] = pass->args->label_smoothing / pass->smoothing->count(row.in[0], pass->classes);
            all_shares += smooth_shares[i] * pass->smoothing->weight_sum(row.in[0], pass->weights, pass->classes);
        }
        factors[i] = grad_of(pass, row.index) * all_shares / pass->sums[row.index];
    }
    pass->loops->scaled_weights(rows->out, rows->in[0], rows->count, pass->classes, pass->maxes + rows->index, factors);
    for (int64_t i = 0; i < rows->count; i++) {
        wki_line row = rows_from(pass, rows, i, 1);
        double grad = grad_of(pass, row.index);
        subtract_from_value(pass, row.out, pass->targets[row.index], grad * target_share(pass, row.index));
        if (pass->smoothing) {
            pass->smoothing->subtract_weights(row.out, row.in[0], pass->weights, pass->classes,
                                              grad * smooth_shares[i]);
        }
    }
}

static void ignore_row(const loss_pass *pass, const wki_line *row) {
    if (row->out) {
        pass->loops->load(row->out, &(double){0}, WK_F64, 0, pass->classes);
    } else {
        pass->maxes[row->index] = pass->sums[row->index] = pass->losses[row->index] = 0;
    }
}

/* The rows between two ignored ones go together. Only backward has an `out`. */
static void run_rows(const void *context, const wki_line *rows) {
    const loss_pass *pass = context;
    for (int64_t first = 0, end = 0; first < rows->count; first = ++end) {
        while (end < rows->count && pass->targets[rows->index + end] != pass->args->ignore_index) {
            end++;
        }
        if (end > first) {
            wki_line counted = rows_from(pass, rows, first, end - first);
            (rows->out ? backward_rows : forward_rows)(pass, &counted);
        }
        if (end < rows->count) {
            wki_line ignored = rows_from(pass, rows, end, 1);
            ignore_row(pass, &ignored);
        }
    }
}

static wk_status run_pass(const loss_pass *pass, const wki_array *out) {
    return wki_for_each_line(&(wki_line_pass){
        out, {&pass->args->logits}, pass->loops, pass->loops, CLASS_DIM, CYCLES_PER_LOGIT, run_rows, pass, true});
}

static void write_loss(const loss_pass *pass) {
    double total = 0;
    double counted = 0;
    for (int64_t row = 0; row < pass->rows; row++) {
        total += pass->losses[row];
        counted += pass->targets[row] == pass->args->ignore_index ? 0 : weight_of(pass, pass->targets[row]);
    }
    *pass->divisor = pass->args->reduction == WK_REDUCTION_MEAN ? counted : 1;
    total /= *pass->divisor;
    wki_array_store(&pass->args->loss, WK_F64, pass->args->reduction == WK_REDUCTION_NONE ? pass->losses : &total);
}

static wk_status cross_entropy(const wki_cross_entropy_args *args) {
    loss_pass pass;
    wk_status status = begin_pass(&pass, args);
    if (status == WK_OK) {
        status = run_pass(&pass, NULL);
    }
    if (status == WK_OK) {
        write_loss(&pass);
    }
    wki_free(pass.targets);
    return status;
}

static wk_status cross_entropy_backward(const wki_cross_entropy_args *args) {
    loss_pass pass;
    wk_status status = begin_pass(&pass, args);
    if (status == WK_OK && pass.rows > 0) {
        wki_array_load(&args->loss, WK_F64, pass.losses);
        pass.losses[0] /= *pass.divisor; /* which is 1 unless there is only that one */
        status = run_pass(&pass, &args->grad_logits);
    }
    wki_free(pass.targets);
    return status;
}

const wki_loss_kernels wki_cpu_loss = {
    .cross_entropy = cross_entropy,
    .cross_entropy_backward = cross_entropy_backward,
};
