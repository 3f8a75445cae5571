/* Reads the public headers, and fails if they declare an op that the table lacks. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/ops/trial.h"
#include "tests/support/test.h"

/* Every header that is not named here declares ops and nothing else, so a new one is covered from the start. */
static const char without_ops[] =
    " autograd.h base.h checkpoint.h clip.h curves.h custom_optimizer.h data.h device.h dlpack.h "
    "ema.h error.h fit.h function.h init.h inspect.h layers.h memory.h metrics.h module.h "
    "optimizer.h precision.h profile.h readers.h schedule.h scope.h state.h summary.h table.h "
    /* These need many ranks, and tests/dist has them. */
    "collectives.h comm.h data_parallel.h mpi.h sharded_optimizer.h sync_batch_norm.h ";
/* In these, the ops are the functions that return a tensor. */
static const char with_some_ops[] = " random.h tensor.h ";

static bool has_row(const char *function) {
    for (const op_row *row = op_rows(); row; row = row->next) {
        for (int form = 0; form < OP_FORM_COUNT; form++) {
            if (row->functions[form] && strcmp(row->functions[form], function) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Returns how many ops the header declares. */
static size_t check_header(const char *path) {
    char word[64];
    snprintf(word, sizeof word, " %s ", strrchr(path, '/') + 1);
    if (strstr(without_ops, word)) {
        return 0;
    }
    const char *start = strstr(with_some_ops, word) ? "WK_API wk_tensor *" : "WK_API ";
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    size_t count = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, start, strlen(start)) != 0 || strstr(line, "_options_init(")) {
            continue;
        }
        char *name = strchr(line, '(');
        ck_assert_msg(name, "%s: no name in \"%s\"", path, line);
        *name = '\0';
        while (name[-1] != ' ' && name[-1] != '*') {
            name--;
        }
        ck_assert_msg(has_row(name), "%s of%shas no row in tests/core/ops/rows", name, word);
        count++;
    }
    fclose(file);
    return count;
}

TEST(every_op_has_a_row) {
    glob_t headers;
    ck_assert_int_eq(glob(WICK_SOURCE_DIR "/include/wick/*.h", 0, NULL, &headers), 0);
    size_t declared = 0, listed = 0;
    for (size_t i = 0; i < headers.gl_pathc; i++) {
        declared += check_header(headers.gl_pathv[i]);
    }
    globfree(&headers);
    for (const op_row *row = op_rows(); row; row = row->next) {
        for (int form = 0; form < OP_FORM_COUNT; form++) {
            listed += row->functions[form] != NULL;
        }
    }
    ck_assert_uint_eq(declared, listed); /* or the reading above has missed some */
}
