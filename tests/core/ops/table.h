/* The op table. One row, in rows/, gives an op every check in checks/:
 *
 *     OP(cumsum, ALL_FORMS, (T(a), INT(b)), "a.cumsum(b)", "[2,3] 1; [] 0; [0,3] 0; refused: [2,3] 2");
 *
 * That is its name, the forms that it has, the C function's arguments, the same call in PyTorch, its samples (see
 * sample.h), and then any other fields of op_row by name. The letters count a sample's arguments. PyTorch's in-place
 * form is the same text with an underscore before its first parenthesis. After adding a row or a sample, run
 * `scripts/parity --update` to store PyTorch's answers.
 *
 * The table and its checks use public calls only, know nothing of Check, and run on any device. */
#ifndef WICK_TESTS_CORE_OPS_TABLE_H
#define WICK_TESTS_CORE_OPS_TABLE_H

#include "tests/core/ops/trial.h"

void op_register(op_row *row);

#define OP(op, forms, arguments, ...) \
    static void op##_call(op_trial *trial) { \
        forms(op, OP_UNWRAP arguments) \
    } \
    static op_row op##_row; \
    __attribute__((constructor)) static void op##_register(void) { \
        op_register(&op##_row); \
    } \
    static op_row op##_row = {.name = #op, .file = __FILE__, .call = op##_call, __VA_ARGS__}
#define OP_UNWRAP(...) __VA_ARGS__

/* Arguments. */
#define OP_ARGUMENT(letter) (trial->sample.arguments[#letter[0] - 'a'])
#define T(letter) (OP_ARGUMENT(letter).count ? trial->tensors[OP_ARGUMENT(letter).first] : NULL)
#define LIST(letter) ((wk_tensors){&trial->tensors[OP_ARGUMENT(letter).first], (size_t)OP_ARGUMENT(letter).count})
#define INTS(letter) (OP_ARGUMENT(letter).ints)
#define REAL(letter) (OP_ARGUMENT(letter).number)
#define INT(letter) ((int)OP_ARGUMENT(letter).number)
#define DTYPE(letter) op_operand_dtype(trial, OP_ARGUMENT(letter).first)
#define DEVICE (trial->run->device)
#define GENERATOR (trial->run->generator)
#define RESULT(index) (&trial->results[index])

/* Forms. */
#define FRESH(op, ...) OP_FORM(OP_FRESH, wk_##op, __VA_ARGS__)
#define IN_PLACE(op, ...) OP_FORM(OP_IN_PLACE, wk_##op##_, __VA_ARGS__)
#define OUT(op, ...) OP_FORM(OP_OUT, wk_##op##_out, trial->out[0], __VA_ARGS__)
#define FRESH_IN_PLACE(op, ...) FRESH(op, __VA_ARGS__) IN_PLACE(op, __VA_ARGS__)
#define FRESH_OUT(op, ...) FRESH(op, __VA_ARGS__) OUT(op, __VA_ARGS__)
#define ALL_FORMS(op, ...) FRESH_IN_PLACE(op, __VA_ARGS__) OUT(op, __VA_ARGS__)

#define OP_FORM(form, function, ...) \
    if (op_offer(trial, form, #function)) { \
        _Generic(function(__VA_ARGS__), wk_tensor * \
                 : op_keep_tensor, wk_tensors \
                 : op_keep_list, default \
                 : op_keep_status)(trial, function(__VA_ARGS__)); \
    }

/* Notes that the row has this form, and tells whether it is the one to call. */
bool op_offer(op_trial *trial, op_form form, const char *function);
void op_keep_tensor(op_trial *trial, wk_tensor *result);
void op_keep_list(op_trial *trial, wk_tensors results);
void op_keep_status(op_trial *trial, wk_status status);

#endif
