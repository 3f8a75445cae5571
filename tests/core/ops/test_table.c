/* Runs the op table on the CPU. With OP=name in the environment, only that row runs. */
#include <stdlib.h>
#include <string.h>

#include "tests/core/ops/checks.h"
#include "tests/support/test.h"

static bool is_chosen(const op_row *row) {
    const char *name = getenv("OP");
    return !name || strcmp(name, row->name) == 0;
}

static void run_check(const op_check *check) {
    op_run run = {.device = WK_CPU, .log = stderr};
    run.answers = op_answers_read(WICK_SOURCE_DIR "/tests/core/ops/answers", false);
    ck_assert_ptr_nonnull(run.answers);
    for (const op_row *row = op_rows(); row; row = row->next) {
        if (is_chosen(row)) {
            op_run_check(&run, check, row);
        }
    }
    op_answers_free(run.answers);
    ck_assert_msg(run.failures == 0, "%s: %zu failures, listed above", check->name, run.failures);
    ck_assert_msg(run.calls > 0 || getenv("OP"), "%s: nothing ran", check->name);
}

/* It has a name of its own, so that an emulator can run it alone. */
TEST(every_row_gives_pytorchs_values) {
    ck_assert(op_checks[0].check == op_check_reference);
    run_check(&op_checks[0]);
}

TEST_EACH(every_row_passes_each_other_check, OP_CHECK_COUNT - 1) {
    run_check(&op_checks[_i + 1]);
}

static void call_and_differentiate(void *user) {
    op_trial trial = *(const op_trial *)user;
    for (int i = 0; i < OP_MAX_OUTS && trial.out[i]; i++) {
        trial.out[i] = wk_empty_like(trial.out[i]);
    }
    op_prepare(&trial);
    op_call(&trial);
    op_backward(&trial);
}

static void fail_each_allocation(const op_trial *given) {
    op_trial trial = *given;
    op_prepare_any_form(&trial);
    trial.wanted = given->form == OP_OUT ? 0 : op_differentiable(given->row);
    test_fail_each_allocation(call_and_differentiate, &trial);
}

TEST(every_row_survives_each_allocation_failing) {
    run_check(&(op_check){"allocations", fail_each_allocation, SAMPLES_SMALL, FORMS_ALL, false, false, CHECK_CPU});
}
