/* What PyTorch says of a trial.
 *
 * The checks put questions. While asking, each is written out for answer.py and gets no answer. Otherwise it is looked
 * up in a folder that answer.py wrote: answers/, or the far larger one of a thorough run by scripts/parity. */
#ifndef WICK_TESTS_CORE_OPS_ANSWERS_H
#define WICK_TESTS_CORE_OPS_ANSWERS_H

#include "tests/core/ops/trial.h"

op_answers *op_answers_ask(FILE *questions, bool thorough);
/* NULL, with errno set, if the file cannot be read. */
op_answers *op_answers_read(const char *folder, bool thorough);
void op_answers_free(op_answers *answers);
bool op_answers_are_thorough(const op_answers *answers);

/* A letter for each dtype, in wk_dtype's order. */
#define OP_DTYPE_LETTERS "fdhiub"
enum { OP_NO_ANSWER = 0, OP_TORCH_REFUSES = '-', OP_TORCH_ACCEPTS = '+' };

/* A row's answers to each of these three are one string of letters, so a check must ask in the same order every time.
 */

char op_torch_accepts(const op_trial *trial);
/* The first result's dtype, or OP_TORCH_REFUSES. With no result, OP_TORCH_ACCEPTS. */
char op_torch_dtype(const op_trial *trial);
/* Whether backward goes through after a write to an operand, or, counting on from those, to a result. */
char op_torch_survives(const op_trial *trial, int written);

/* Fills in *torch as if it had been evaluated, and returns false if there is no answer. A gradient that PyTorch leaves
 * NaN is taken from `trial`: there is no right value to hold it to. */
bool op_torch_values(const op_trial *trial, op_trial *torch);

#endif
