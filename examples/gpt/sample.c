/* Generating text, a token at a time. */
#include "sample.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static wk_tensor *read_ids(const char *text, int64_t vocabulary) {
    static const char SEPARATORS[] = " ,\t\r\n";
    wk_tensor *ids = wk_empty(WK_INTS((int64_t)strlen(text)), WK_I64, WK_CPU);
    int64_t count = 0;
    for (const char *next = text + strspn(text, SEPARATORS); ids && *next; next += strspn(next, SEPARATORS)) {
        size_t length = strcspn(next, SEPARATORS);
        int64_t id = strtoll(next, NULL, 10);
        if (strspn(next, "0123456789") != length || id >= vocabulary) {
            wk_error_set(WK_ERROR_ARGUMENT, "this model's --prompt is token ids below %" PRId64 ", and '%.*s' is none",
                         vocabulary, (int)length, next);
            return NULL;
        }
        ((int64_t *)wk_data_ptr(ids))[count++] = id;
        next += length;
    }
    if (count == 0) {
        wk_error_set(WK_ERROR_ARGUMENT, "--prompt holds no token id");
    }
    return wk_slice(ids, 0, 0, count, 1);
}

wk_tensor *read_prompt(const gpt_flags *flags, int64_t vocabulary) {
    if (vocabulary == BYTE_VOCABULARY) {
        const char *text = flags->prompt ? flags->prompt : "\n";
        return wk_to_dtype(wk_from_array(text, WK_INTS((int64_t)strlen(text)), WK_U8, WK_CPU), WK_I64);
    }
    /* GPT-2's last id marks the end of a text. */
    return flags->prompt ? read_ids(flags->prompt, vocabulary)
                         : wk_full(WK_INTS(1), (double)(vocabulary - 1), WK_I64, WK_CPU);
}

static void print_token(int64_t token, int64_t position, int64_t vocabulary) {
    if (vocabulary != BYTE_VOCABULARY) {
        printf("%s%" PRId64, position ? " " : "", token);
    } else {
        /* A half-trained model draws any byte, and a control character could upset a terminal. */
        bool is_unsafe = iscntrl((int)token) && !isspace((int)token) && isatty(STDOUT_FILENO);
        putchar(is_unsafe ? '?' : (int)token);
    }
    fflush(stdout);
}

static int64_t draw_token(const gpt_flags *flags, wk_tensor *logits, wk_generator *generator) {
    int64_t k = flags->temperature == 0 ? 1 : flags->top_k < wk_numel(logits) ? flags->top_k : wk_numel(logits);
    wk_tensor *candidates = NULL;
    wk_tensor *scores = wk_topk(wk_to_device(logits, WK_CPU), k, 0, true, &candidates);
    scores = wk_to_dtype(scores, WK_F64);
    if (k > 1) {
        scores = wk_div(wk_sub(scores, wk_max(scores)), wk_scalar(flags->temperature));
    }
    wk_tensor *choice = wk_multinomial(wk_softmax(scores, 0), 1, false, generator);
    int64_t token = 0;
    wk_to_array(wk_index_select(candidates, 0, choice), &token, 1, WK_I64);
    return token;
}

wk_status print_sample(const gpt_flags *flags, gpt_config config, wk_module *model, wk_tensor *prompt) {
    if (flags->sample == 0 || wk_error()) {
        return wk_error();
    }
    wk_tensor *all = wk_cat(WK_TENSORS(prompt, wk_zeros(WK_INTS(flags->sample), WK_I64, WK_CPU)), 0);
    wk_generator *generator = wk_generator_new(flags->training.seed);
    wk_module_eval(model);
    bool was_recording = wk_set_grad_enabled(false);
    wk_dtype autocast = wk_set_autocast(flags->training.precision);
    for (int64_t i = 0; !wk_error() && i < wk_numel(all); i++) {
        int64_t *tokens = wk_data_ptr(all);
        if (i >= wk_numel(prompt)) {
            wk_scope scope = wk_scope_begin();
            int64_t length = i < config.context ? i : config.context;
            wk_tensor *window = wk_from_array(tokens + i - length, WK_INTS(1, length), WK_I64, flags->training.device);
            tokens[i] = draw_token(flags, wk_select(wk_select(wk_forward(model, window), 0, 0), 0, -1), generator);
            wk_scope_end(scope, NULL);
        }
        if (!wk_error()) {
            print_token(tokens[i], i, config.vocabulary);
        }
    }
    putchar('\n');
    wk_set_autocast(autocast);
    wk_set_grad_enabled(was_recording);
    wk_generator_free(generator);
    return wk_error();
}
