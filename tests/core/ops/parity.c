/* The op table's side of scripts/parity.
 *
 *     op_parity ask [thorough]     prints the questions for answer.py: those of answers/, or all
 *     op_parity check FOLDER       runs the checks against the answers to all */
#include <stdlib.h>
#include <string.h>

#include "tests/core/ops/checks.h"

int main(int argc, char **argv) {
    bool asking = argc > 1 && strcmp(argv[1], "ask") == 0;
    if (!asking && (argc != 3 || strcmp(argv[1], "check") != 0)) {
        fputs("usage: op_parity ask [thorough] | op_parity check FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    op_run run = {.device = WK_CPU, .log = stderr};
    run.answers = asking ? op_answers_ask(stdout, argc > 2) : op_answers_read(argv[2], true);
    if (!run.answers) {
        perror(argv[2]);
        return EXIT_FAILURE;
    }
    size_t rows = 0;
    for (const op_row *row = op_rows(); row; row = row->next, rows++) {
        for (int i = 0; i < OP_CHECK_COUNT; i++) {
            if (op_checks[i].asks) {
                op_run_check(&run, &op_checks[i], row);
            }
        }
    }
    if (!asking) {
        printf("op table: %zu rows, %zu answers compared, %zu differences\n", rows, run.compared, run.failures);
    }
    op_answers_free(run.answers);
    return !asking && run.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
