/* LSTM, GRU and their cells. A cell is a layer for a sequence of one step, with those dimensions left out. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <wick/dropout.h>
#include <wick/elementwise.h>
#include <wick/indexing.h>
#include <wick/layers/recurrent.h>
#include <wick/matmul.h>
#include <wick/precision.h>
#include <wick/tensor.h>
#include <wick/views.h>

#include "core/ops/recurrent.h"
#include "core/runtime/error.h"
#include "core/runtime/scope.h"
#include "core/tensor/dtype.h"
#include "core/tensor/geometry.h"
#include "nn/module.h"

WKI_ASSERT_NO_TAIL_PADDING(wk_rnn_options, generator);
WKI_ASSERT_NO_TAIL_PADDING(wk_rnn_cell_options, generator);

/* The parameters of one layer in one direction, in order. */
enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, WEIGHT_HR, PARAMETERS };
enum { H, C, STATES };

/* Far beyond any memory, and small enough that no product of a size with a count of gates or directions overflows. */
static const int64_t max_size = INT64_C(1) << 48;

typedef struct {
    const char *name; /* for errors */
    wki_cell_kind kind;
    bool is_cell;
    int64_t input_size, hidden_size;
    wk_rnn_options options;
} rnn;

wk_status wk_rnn_options_init(wk_rnn_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_rnn_options)WK_RNN_DEFAULTS, "wk_rnn_options");
}

wk_status wk_rnn_cell_options_init(wk_rnn_cell_options *options, size_t size) {
    return wki_options_init(options, size, &(wk_rnn_cell_options)WK_RNN_CELL_DEFAULTS, "wk_rnn_cell_options");
}

static int directions_of(const rnn *r) {
    return r->options.bidirectional ? 2 : 1;
}

static size_t state_count(const rnn *r) {
    return r->kind == WKI_LSTM ? 2 : 1;
}

static int64_t state_width(const rnn *r, size_t state) {
    return state == H && r->options.proj_size ? r->options.proj_size : r->hidden_size;
}

static bool has_parameter(const rnn *r, int parameter) {
    return parameter == WEIGHT_HR ? r->options.proj_size > 0 : parameter < BIAS_IH || r->options.bias;
}

/* Forward */

static wk_dtype dtype_of_module(const wk_module *self) {
    return wk_dtype_of(wki_module_tensor(self, WKI_PARAMETER, WEIGHT_IH));
}

static wk_dtype compute_dtype(const wk_module *self) {
    return wki_compute_dtype(dtype_of_module(self));
}

static wk_tensor *widened(const wk_module *self, wk_tensor *t) {
    return t ? wk_to_dtype(t, compute_dtype(self)) : NULL;
}

/* Runs layer `index` / D in direction `index` % D on x [T, N, width]. Turns its first states into its last ones. */
static wk_tensor *run_direction(wk_module *self, int64_t index, wk_tensor *x, wk_tensor *states[STATES]) {
    const rnn *r = wk_module_data(self);
    wk_tensor *p[PARAMETERS];
    size_t next = (size_t)index * (self->members[WKI_PARAMETER].n / (size_t)(r->options.num_layers * directions_of(r)));
    for (int i = 0; i < PARAMETERS; i++) {
        p[i] = has_parameter(r, i) ? wki_module_tensor(self, WKI_PARAMETER, next++) : NULL;
    }
    bool is_lstm = r->kind == WKI_LSTM;
    wk_tensor *bias = is_lstm && r->options.bias ? wk_add(p[BIAS_IH], p[BIAS_HH]) : p[BIAS_IH];
    wki_recurrence inputs = {.input_gates = widened(self, wk_linear(x, p[WEIGHT_IH], bias)),
                             .hidden = states[H],
                             .weight = widened(self, p[WEIGHT_HH]),
                             .bias = is_lstm ? NULL : widened(self, p[BIAS_HH]),
                             .cell = states[C],
                             .projection = widened(self, p[WEIGHT_HR])};
    bool reverse = index % directions_of(r) == 1;
    wk_tensor *output = wki_recur(r->kind, reverse, &inputs, &states[is_lstm ? C : H]);
    if (is_lstm) {
        states[H] = wk_select(output, 0, reverse ? 0 : -1);
    }
    return output;
}

/* The shapes that the caller uses: they have a dimension for the steps or the layers, and one for the batch, or not. */
typedef struct {
    bool has_steps, has_batch, is_batch_first;
    int64_t batch;
} layout;

/* [T, N, ...] from the caller's shape of x or of a state. */
static wk_tensor *in_three_dims(layout l, wk_tensor *t) {
    t = l.has_steps ? t : wk_unsqueeze(t, 0);
    return l.has_batch ? t : wk_unsqueeze(t, 1);
}

static wk_ints callers_shape(layout l, int64_t steps, int64_t width) {
    wk_ints shape = WK_NO_DIMS;
    if (l.has_steps) {
        shape.v[shape.n++] = steps;
    }
    if (l.has_batch) {
        shape.v[shape.n++] = l.batch;
    }
    shape.v[shape.n++] = width;
    return shape;
}

static wk_status check_input(const rnn *r, wk_tensors inputs, layout *l) {
    if (inputs.n == 0 || inputs.n > 1 + state_count(r) || !inputs.v[0]) {
        return wki_fail(WK_ERROR_ARGUMENT, "it takes an input that is not NULL, and then at most %s",
                        r->kind == WKI_LSTM ? "h and c" : "h");
    }
    wk_ints shape = wk_shape(inputs.v[0]);
    int batched_rank = r->is_cell ? 2 : 3;
    *l = (layout){!r->is_cell, shape.n == batched_rank, shape.n == 3 && r->options.batch_first, 1};
    if ((!l->has_batch && shape.n != batched_rank - 1) || shape.v[shape.n - 1] != r->input_size) {
        return wki_fail(WK_ERROR_SHAPE, "the input must be [%s, %" PRId64 "], with or without N, not %s",
                        r->is_cell               ? "N"
                        : r->options.batch_first ? "N, T"
                                                 : "T, N",
                        r->input_size, wki_ints_text(shape).text);
    }
    l->batch = l->has_batch ? shape.v[l->has_steps && !l->is_batch_first] : 1;
    if (l->has_steps && shape.v[l->is_batch_first] == 0) {
        return wki_fail(WK_ERROR_SHAPE, "the input, of shape %s, has no steps", wki_ints_text(shape).text);
    }
    return WK_OK;
}

static bool is_from_autocast(const wk_tensor *t) {
    return wk_get_autocast() == WK_BF16 && wk_dtype_of(t) == WK_BF16;
}

/* Fills in one state of every layer and direction. */
static void take_first_states(wk_module *self, layout l, size_t state, wk_tensors inputs, wk_tensor **states) {
    const rnn *r = wk_module_data(self);
    int64_t count = r->options.num_layers * directions_of(r);
    wk_ints shape = callers_shape(l, count, state_width(r, state));
    wk_tensor *given = 1 + state < inputs.n ? inputs.v[1 + state] : NULL;
    wk_ints given_shape = given ? wk_shape(given) : shape;
    if (!wki_same_shape(&given_shape, &shape)) {
        wki_fail(WK_ERROR_SHAPE, "%s must be %s for this input, not %s", state == H ? "h" : "c",
                 wki_ints_text(shape).text, wki_ints_text(given_shape).text);
    } else if (given && wk_dtype_of(given) != dtype_of_module(self) && !is_from_autocast(given)) {
        wki_fail(WK_ERROR_DTYPE, "%s must be %s, not %s. Convert it with wk_to_dtype.", state == H ? "h" : "c",
                 wk_dtype_name(dtype_of_module(self)), wk_dtype_name(wk_dtype_of(given)));
    }
    wk_tensor *all = given ? widened(self, given) : wk_zeros(shape, compute_dtype(self), wk_device_of(inputs.v[0]));
    wk_tensors each = wk_unbind(in_three_dims(l, all), 0);
    for (size_t i = 0; i < each.n; i++) {
        states[i] = each.v[i];
    }
}

/* Returns the last layer's output in the caller's shape, and moves each state on. */
static wk_tensor *run_layers(wk_module *self, layout l, wk_tensor *x, wk_tensor **states[STATES]) {
    const rnn *r = wk_module_data(self);
    x = l.is_batch_first ? wk_contiguous(wk_transpose(x, 0, 1)) : in_three_dims(l, x);
    for (int64_t layer = 0; layer < r->options.num_layers && !wk_error(); layer++) {
        bool is_last = layer + 1 == r->options.num_layers;
        wk_tensor *outputs[2] = {NULL, NULL};
        for (int direction = 0; direction < directions_of(r); direction++) {
            int64_t index = layer * directions_of(r) + direction;
            wk_tensor *own[STATES] = {states[H][index], states[C][index]};
            outputs[direction] = wk_to_dtype(run_direction(self, index, x, own), dtype_of_module(self));
            states[H][index] = own[H];
            states[C][index] = own[C];
            if (is_last && l.is_batch_first) {
                outputs[direction] = wk_transpose(outputs[direction], 0, 1);
            } else if (is_last && !l.has_batch) {
                outputs[direction] = wk_squeeze(outputs[direction], 1);
            }
        }
        /* The caller gets a copy even of one direction's, and so may write to it. */
        bool joins = r->options.bidirectional || (is_last && !r->is_cell);
        x = joins ? wk_cat((wk_tensors){outputs, (size_t)directions_of(r)}, -1) : outputs[0];
        x = is_last ? x : wk_dropout(x, r->options.dropout, self->training, NULL);
    }
    return x;
}

static wk_tensor *last_states(wk_module *self, layout l, wk_tensors list) {
    wk_tensor *all = l.has_steps && l.has_batch ? wk_stack(list, 0) : wk_cat(list, 0);
    return wk_to_dtype(l.has_steps || l.has_batch ? all : wk_squeeze(all, 0), dtype_of_module(self));
}

static void run(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    const rnn *r = wk_module_data(self);
    size_t count = (size_t)(r->options.num_layers * directions_of(r));
    layout l = {0};
    wk_tensor **lists = check_input(r, inputs, &l) ? NULL : wki_scope_alloc(STATES * count, sizeof *lists);
    if (!lists) {
        return;
    }
    wk_tensor **states[STATES] = {lists, lists + count};
    for (size_t s = 0; s < state_count(r); s++) {
        take_first_states(self, l, s, inputs, states[s]);
    }
    wk_tensor *output = run_layers(self, l, inputs.v[0], states);
    if (!r->is_cell) {
        *outputs++ = output;
    }
    for (size_t s = 0; s < state_count(r); s++) {
        outputs[s] = last_states(self, l, (wk_tensors){states[s], count});
    }
}

static wk_status rnn_forward(wk_module *self, wk_tensors inputs, wk_tensor **outputs) {
    bool entered = wki_enter(((const rnn *)wk_module_data(self))->name, WKI_CALLER);
    run(self, inputs, outputs);
    wki_leave(entered);
    return wk_error();
}

/* Construction */

static void check_settings(const rnn *r) {
    const wk_rnn_options *o = &r->options;
    wki_module_check_dtype(o->dtype);
    if (r->input_size < 1 || r->hidden_size < 1 || r->hidden_size > max_size) {
        wki_fail(WK_ERROR_SHAPE, "input_size and hidden_size must be from 1 to 2^48, not %" PRId64 " and %" PRId64,
                 r->input_size, r->hidden_size);
    } else if (o->num_layers < 1 || o->num_layers > max_size) {
        wki_fail(WK_ERROR_ARGUMENT, "num_layers must be from 1 to 2^48, not %" PRId64, o->num_layers);
    } else if (!(o->dropout >= 0 && o->dropout <= 1)) {
        wki_fail(WK_ERROR_ARGUMENT, "dropout must be from 0 to 1, not %g", o->dropout);
    } else if (o->proj_size != 0 && r->kind != WKI_LSTM) {
        wki_fail(WK_ERROR_ARGUMENT, "only an LSTM takes a proj_size");
    } else if (o->proj_size < 0 || o->proj_size >= r->hidden_size) {
        wki_fail(WK_ERROR_SHAPE, "proj_size must be from 0 to below hidden_size, %" PRId64 ", not %" PRId64,
                 r->hidden_size, o->proj_size);
    }
}

static void register_direction(wk_module *self, const rnn *r, int64_t layer, bool reverse) {
    static const char *const names[PARAMETERS] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"};
    const wk_rnn_options *o = &r->options;
    int64_t gates = (r->kind == WKI_LSTM ? WKI_LSTM_GATES : WKI_GRU_GATES) * r->hidden_size;
    const wk_ints shapes[PARAMETERS] = {
        WK_INTS(gates, layer == 0 ? r->input_size : directions_of(r) * state_width(r, H)),
        WK_INTS(gates, state_width(r, H)), WK_INTS(gates), WK_INTS(gates), WK_INTS(o->proj_size, r->hidden_size)};
    double bound = 1 / sqrt((double)r->hidden_size);
    for (int i = 0; i < PARAMETERS; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s_l%" PRId64 "%s", names[i], layer, reverse ? "_reverse" : "");
        if (has_parameter(r, i)) {
            wk_tensor *values = wk_uniform_(wk_empty(shapes[i], o->dtype, o->device), -bound, bound, o->generator);
            wk_register_parameter(self, r->is_cell ? names[i] : name, values);
        }
    }
}

static void describe(wk_module *self, const rnn *r) {
    const wk_rnn_options *o = &r->options;
    char projection[48] = "";
    char layers[48] = "";
    if (o->proj_size != 0) {
        snprintf(projection, sizeof projection, ", proj_size=%" PRId64, o->proj_size);
    }
    if (o->num_layers != 1) {
        snprintf(layers, sizeof layers, ", num_layers=%" PRId64, o->num_layers);
    }
    wk_module_set_extra_repr(
        self, "%" PRId64 ", %" PRId64 "%s%s%s%s%s%s%s", r->input_size, r->hidden_size, projection, layers,
        o->bias ? "" : ", bias=False", o->batch_first ? ", batch_first=True" : "", o->dropout != 0 ? ", dropout=" : "",
        o->dropout != 0 ? wki_repr_float(o->dropout).text : "", o->bidirectional ? ", bidirectional=True" : "");
}

static wk_module *rnn_new(const char *type_name, const rnn *r) {
    check_settings(r);
    wk_module *self = wk_module_new_many(type_name, rnn_forward, state_count(r) + !r->is_cell, r, sizeof *r);
    for (int64_t layer = 0; layer < r->options.num_layers && !wk_error(); layer++) {
        wk_scope scope = wk_scope_begin();
        for (int direction = 0; direction < directions_of(r); direction++) {
            register_direction(self, r, layer, direction == 1);
        }
        wk_scope_end(scope, NULL);
    }
    describe(self, r);
    return wk_module_finish(self);
}

static wk_module *layer_new(wki_cell_kind kind, int64_t input_size, int64_t hidden_size, const wk_rnn_options *options,
                            const void *caller) {
    bool is_lstm = kind == WKI_LSTM;
    bool entered = wki_enter(is_lstm ? "lstm_new" : "gru_new", caller);
    rnn r = {is_lstm ? "lstm" : "gru", kind, false, input_size, hidden_size, WK_RNN_DEFAULTS};
    wki_options_read(&r.options, options, "wk_rnn_options");
    wk_module *self = rnn_new(is_lstm ? "LSTM" : "GRU", &r);
    wki_leave(entered);
    return self;
}

static wk_module *cell_new(wki_cell_kind kind, int64_t input_size, int64_t hidden_size,
                           const wk_rnn_cell_options *options, const void *caller) {
    bool is_lstm = kind == WKI_LSTM;
    bool entered = wki_enter(is_lstm ? "lstm_cell_new" : "gru_cell_new", caller);
    wk_rnn_cell_options o = WK_RNN_CELL_DEFAULTS;
    wki_options_read(&o, options, "wk_rnn_cell_options");
    rnn r = {is_lstm ? "lstm_cell" : "gru_cell", kind, true, input_size, hidden_size, WK_RNN_DEFAULTS};
    r.options.bias = o.bias;
    r.options.dtype = o.dtype;
    r.options.device = o.device;
    r.options.generator = o.generator;
    wk_module *self = rnn_new(is_lstm ? "LSTMCell" : "GRUCell", &r);
    wki_leave(entered);
    return self;
}

wk_module *wk_lstm_new(int64_t input_size, int64_t hidden_size, const wk_rnn_options *options) {
    return layer_new(WKI_LSTM, input_size, hidden_size, options, WKI_CALLER);
}

wk_module *wk_gru_new(int64_t input_size, int64_t hidden_size, const wk_rnn_options *options) {
    return layer_new(WKI_GRU, input_size, hidden_size, options, WKI_CALLER);
}

wk_module *wk_lstm_cell_new(int64_t input_size, int64_t hidden_size, const wk_rnn_cell_options *options) {
    return cell_new(WKI_LSTM, input_size, hidden_size, options, WKI_CALLER);
}

wk_module *wk_gru_cell_new(int64_t input_size, int64_t hidden_size, const wk_rnn_cell_options *options) {
    return cell_new(WKI_GRU, input_size, hidden_size, options, WKI_CALLER);
}
