/* The recurrent layers and multi-head attention against PyTorch's stored answers, which sequence_answers.py explains:
 * results, gradients, and the parameters' names, order and shapes. */
#include <stdlib.h>
#include <string.h>
#include <wick/layers/attention.h>
#include <wick/layers/recurrent.h>

#include "tests/support/test.h"

enum { CASES = 20, LINE_LENGTH = 256 };

/* In alphabetical order, as their gradients are listed. */
enum { C, H, KEY, MASK, PADDING, VALUE, X, INPUTS };
static const char *const input_names[INPUTS] = {"C", "H", "KEY", "MASK", "PADDING", "VALUE", "X"};

/* What follows " name" and then `sign` in the case, or NULL. */
static const char *find(const char *line, const char *name, const char *sign) {
    char word[32];
    int length = snprintf(word, sizeof word, " %s%s", name, sign);
    const char *found = strstr(line, word);
    return found ? found + length : NULL;
}

static int64_t setting(const char *line, const char *name, int64_t otherwise) {
    const char *text = find(line, name, "=");
    return text ? strtol(text, NULL, 10) : otherwise;
}

/* Numbers with one character between them. */
static wk_ints read_sizes(const char *text, char between, char **end) {
    wk_ints sizes = WK_NO_DIMS;
    do {
        sizes.v[sizes.n++] = strtol(text, end, 10);
        text = *end + 1;
    } while (**end == between);
    return sizes;
}

static wk_tensor *wave(wk_ints shape, double phase) {
    wk_tensor *t = wk_empty(shape, WK_F64, WK_CPU);
    double *values = wk_data_ptr(t);
    for (int64_t i = 0; i < wk_numel(t); i++) {
        values[i] = sin((double)i * 0.7 + phase);
    }
    return t;
}

static wk_tensor *make_input(const char *line, const char *name, wk_dtype dtype) {
    const char *real = find(line, name, "=");
    const char *sizes = real ? real : find(line, name, "?=");
    char *end;
    wk_tensor *values = sizes ? wave(read_sizes(sizes, ',', &end), name[0]) : NULL;
    if (!values || real) {
        return values ? wk_requires_grad_(wk_to_dtype(values, dtype), true) : NULL;
    }
    wk_tensor *hidden = wk_gt(values, wk_scalar(0.3));
    wk_fill_(wk_select(hidden, -1, 0), 0);
    return hidden;
}

static wk_module *make_module(const char *line, wk_dtype dtype) {
    char *end;
    wk_ints sizes = read_sizes(strchr(line, ' '), ' ', &end);
    bool bias = setting(line, "bias", true);
    bool batch_first = setting(line, "batch_first", false);
    if (line[0] == 'M') {
        wk_multihead_attention_options o;
        wk_multihead_attention_options_init(&o, sizeof o);
        o.bias = bias;
        o.batch_first = batch_first;
        o.add_bias_kv = setting(line, "add_bias_kv", o.add_bias_kv);
        o.add_zero_attn = setting(line, "add_zero_attn", o.add_zero_attn);
        o.kdim = setting(line, "kdim", o.kdim);
        o.vdim = setting(line, "vdim", o.vdim);
        o.dtype = dtype;
        return wk_multihead_attention_new(sizes.v[0], sizes.v[1], &o);
    }
    if (strstr(line, "Cell")) {
        wk_rnn_cell_options o;
        wk_rnn_cell_options_init(&o, sizeof o);
        o.bias = bias;
        o.dtype = dtype;
        return (line[0] == 'L' ? wk_lstm_cell_new : wk_gru_cell_new)(sizes.v[0], sizes.v[1], &o);
    }
    wk_rnn_options o;
    wk_rnn_options_init(&o, sizeof o);
    o.bias = bias;
    o.batch_first = batch_first;
    o.num_layers = setting(line, "num_layers", o.num_layers);
    o.bidirectional = setting(line, "bidirectional", o.bidirectional);
    o.proj_size = setting(line, "proj_size", o.proj_size);
    o.dropout = (double)setting(line, "dropout", 0);
    o.dtype = dtype;
    return (line[0] == 'L' ? wk_lstm_new : wk_gru_new)(sizes.v[0], sizes.v[1], &o);
}

static wk_tensors run(const char *line, wk_module *module, wk_tensor *const *in) {
    if (line[0] != 'M') {
        return wk_forward_many(module, (wk_tensors){WK_TENSORS(in[X], in[H], in[C]).v, line[0] == 'L' ? 3 : 2});
    }
    wk_multihead_attention_forward_options o;
    wk_multihead_attention_forward_options_init(&o, sizeof o);
    o.is_causal = setting(line, "is_causal", o.is_causal);
    o.average_attn_weights = setting(line, "average_attn_weights", o.average_attn_weights);
    o.attn_mask = in[MASK];
    o.key_padding_mask = in[PADDING];
    wk_scope scope = wk_scope_begin();
    wk_tensor *results[2] = {NULL, NULL};
    results[0] = wk_multihead_attention_forward(module, in[X], in[KEY] ? in[KEY] : in[X], in[VALUE] ? in[VALUE] : in[X],
                                                &o, setting(line, "need_weights", false) ? &results[1] : NULL);
    return wk_scope_end_many(scope, (wk_tensors){results, results[1] ? 2 : 1});
}

static wk_tensor *fingerprint(wk_tensor *t, double phase) {
    return wk_sum(wk_mul(t, wave(wk_shape(t), phase + 1)));
}

static void check_next(FILE *answers, const char *name, wk_tensor *t, double tolerance) {
    char line[LINE_LENGTH] = "";
    ck_assert_ptr_nonnull(fgets(line, sizeof line, answers));
    const char *sizes = find(line, name, " ");
    ck_assert_msg(sizes == line + strlen(name) + 3, "%s comes where PyTorch has %s", name, line);
    char *end;
    test_assert_shape(__FILE__, __LINE__, t, read_sizes(sizes, ',', &end));
    double expected = strtod(end, NULL);
    double got = wk_item(fingerprint(t, 0));
    ck_assert_msg(fabs(got - expected) <= tolerance * (1 + fabs(expected)), "%.13g for%s", got, line);
}

static void check_case(FILE *answers, const char *line, wk_dtype dtype, bool create_graph) {
    double tolerance = dtype == WK_F64 ? 1e-11 : 2e-5;
    wk_module *module = make_module(line, dtype);
    wk_strings names;
    wk_tensors parameters = wk_named_parameters(module, &names);
    for (size_t i = 0; i < parameters.n; i++) {
        wk_copy_(wk_detach(parameters.v[i]), wk_div_scalar(wave(wk_shape(parameters.v[i]), (double)i), 2));
    }
    wk_tensor *in[INPUTS];
    for (int i = 0; i < INPUTS; i++) {
        in[i] = make_input(line, input_names[i], dtype);
    }
    wk_set_grad_enabled(false);
    wk_tensors unrecorded = run(line, module, in);
    wk_set_grad_enabled(true);
    wk_tensors results = run(line, module, in);
    assert_ok();
    wk_tensor *loss = wk_scalar(0);
    for (size_t i = 0; i < results.n; i++) {
        check_next(answers, "result", results.v[i], tolerance);
        assert_equal(unrecorded.v[i], results.v[i]);
        loss = wk_add(loss, fingerprint(results.v[i], (double)i));
    }
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.create_graph = create_graph;
    wk_autograd_backward(WK_TENSORS(loss), WK_NO_TENSORS, &options);
    assert_ok();
    for (size_t i = 0; i < parameters.n; i++) {
        check_next(answers, names.v[i], wk_grad(parameters.v[i]), tolerance);
    }
    for (int i = 0; i < INPUTS; i++) {
        if (in[i] && wk_requires_grad(in[i])) {
            check_next(answers, input_names[i], wk_grad(in[i]), tolerance);
        }
    }
    ck_assert_msg(fgetc(answers) != ' ', "PyTorch has more tensors for %s", line);
    wk_module_free(module);
}

TEST_EACH(sequence_layers_give_pytorchs_results_and_gradients, CASES) {
    FILE *answers = fopen(WICK_SOURCE_DIR "/tests/nn/sequence_answers.txt", "r");
    ck_assert_ptr_nonnull(answers);
    int cases = 0;
    for (char line[LINE_LENGTH]; fgets(line, sizeof line, answers);) {
        long start = ftell(answers);
        if (line[0] != ' ' && line[0] != '#' && cases++ == _i) {
            for (int variant = 0; variant < 3; variant++) {
                check_case(answers, line, variant == 0 ? WK_F32 : WK_F64, variant == 2);
                fseek(answers, start, SEEK_SET);
            }
        }
    }
    fclose(answers);
    ck_assert_int_eq(cases, CASES);
}
