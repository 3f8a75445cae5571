/* Recurrent layers. Every parameter starts uniform within 1 / sqrt(hidden_size) of zero. The steps compute in float32
 * or float64, whatever autocast says, and the results have the module's dtype. */
#ifndef WICK_LAYERS_RECURRENT_H
#define WICK_LAYERS_RECURRENT_H

#include <wick/module.h>
#include <wick/random.h>

typedef struct wk_rnn_options {
    size_t size;
    int64_t num_layers;
    bool bias;
    bool batch_first;   /* the input and the output are [N, T, ...]; the states are as they were */
    bool bidirectional; /* each layer also runs backwards, with parameters whose names end in "_reverse" */
    double dropout;     /* between layers, in training, drawn from the thread's generator */
    int64_t proj_size;  /* for an LSTM: unless 0, "weight_hr_l0" and so on project h to this width */
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_rnn_options;
#define WK_RNN_DEFAULTS \
    { sizeof(wk_rnn_options), 1, true, false, false, 0, 0, WK_F32, {WK_DEVICE_CPU, 0}, NULL }
WK_API wk_status wk_rnn_options_init(wk_rnn_options *options, size_t size);

/* Layer k has "weight_ih_lk", "weight_hh_lk", "bias_ih_lk" and "bias_hh_lk". With D directions, and h of width P:
 *
 *     wk_tensors results = wk_forward_many(lstm, WK_TENSORS(x, h, c));
 *
 * takes x [T, N, input_size], h [D * num_layers, N, P] and c [D * num_layers, N, hidden_size], and gives the output
 * [T, N, D * P] and the last h and c. T is at least 1. A state that is NULL or left out is zeros, and N may be missing
 * from all the shapes. A GRU has no c. */
WK_API wk_module *wk_lstm_new(int64_t input_size, int64_t hidden_size, const wk_rnn_options *options);
WK_API wk_module *wk_gru_new(int64_t input_size, int64_t hidden_size, const wk_rnn_options *options);

typedef struct wk_rnn_cell_options {
    size_t size;
    bool bias;
    wk_dtype dtype;
    wk_device device;
    wk_generator *generator; /* for the initial values; NULL is the thread's own */
} wk_rnn_cell_options;
#define WK_RNN_CELL_DEFAULTS \
    { sizeof(wk_rnn_cell_options), true, WK_F32, {WK_DEVICE_CPU, 0}, NULL }
WK_API wk_status wk_rnn_cell_options_init(wk_rnn_cell_options *options, size_t size);

/* One step, with "weight_ih", "weight_hh", "bias_ih" and "bias_hh". wk_forward_many takes x [N, input_size] and the
 * states [N, hidden_size], as above, and gives the next states. */
WK_API wk_module *wk_lstm_cell_new(int64_t input_size, int64_t hidden_size, const wk_rnn_cell_options *options);
WK_API wk_module *wk_gru_cell_new(int64_t input_size, int64_t hidden_size, const wk_rnn_cell_options *options);

#endif
