/* Reading and checking wick-classify's command line. */
#include "flags.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "recipe.h"

static const char HELP[] =
    "Usage: wick-classify [FLAGS]\n"
    "Trains a classifier and prints its accuracy on held-out data, or labels new data from a checkpoint.\n"
    "\n"
    "  wick-classify --checkpoint run.h5 --resume\n"
    "  wick-classify --data flowers.csv --label species --checkpoint flowers.h5\n"
    "  wick-classify --checkpoint flowers.h5 --predict new.csv > labels.csv\n"
    "\n"
    "Data\n"
    "  --data PATH               a folder with MNIST's four IDX files, gzipped or not, or a CSV or TSV table\n"
    "                            (default: Fashion-MNIST, from the package dataset-fashion-mnist)\n"
    "  --label COLUMN            the table's column of classes; its columns of numbers are the inputs\n"
    "  --ignore COLUMN           leave a column out, such as an id or a date; may be repeated\n"
    "  --holdout SHARE           the share of the table's rows to test on (default 0.2)\n"
    "  --separator CHARACTER     between the table's cells; \"tab\" for a tab (default: found from the table)\n"
    "  --decimal point|comma     the table's decimal mark (default: found from the table)\n"
    "  --header-row N|none       the row that names the columns; with none they are named 1, 2 and so on\n"
    "\n"
    "Training: AdamW, with a cosine decay to zero and gradients clipped to norm 1\n"
    "  --model mlp|tiny          hidden layers of 512 and 256, or one of 64 (default mlp)\n"
    "  --epochs N                (default 5)\n"
    "  --batch-size N            at least 2 (default 128, and less for fewer than 4,096 samples)\n"
    "  --lr RATE                 (default 3e-3)\n"
    "  --seed N                  for the weights, the order and the held-out rows (default 0)\n"
    "  --threads N               the result is the same with any number (default: OpenMP's)\n"
    "  --prefetch N              batches to read ahead, on a thread of their own (default 0)\n"
    "  --device cpu              this version has no other\n"
    "  --sync-bn                 changes nothing: one process's BatchNorm sees the whole batch already\n"
    "\n"
    "Saving\n"
    "  --checkpoint FILE         save the run there when it ends, and on SIGINT or SIGTERM\n"
    "  --checkpoint-every STEPS  and after so many steps\n"
    "  --resume                  go on from that file, or start afresh if it does not exist\n"
    "  --stop-after STEP         end at that step of the full schedule, then save and evaluate\n"
    "  --metrics FILE            write JSON Lines: step, loss, lr and grad_norm, and each epoch's evaluation\n"
    "  --log-every STEPS         between its training lines (default 1)\n"
    "\n"
    "Predicting\n"
    "  --predict FILE            print a CSV column with a label for each row of a table, or each image of an IDX or\n"
    "                            .npy file. It needs only --checkpoint; with --data, it trains first.\n"
    "\n"
    "Results go to standard output, and training's last line is test_accuracy=0.8974 or the like.\n"
    "Exit status: 0 on success, 2 for wrong usage, and 1 otherwise, an interrupted run included.\n";

WK_PRINTF(1, 2) _Noreturn static void usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("wick-classify: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry wick-classify --help.\n", stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

/* The arguments still to read, and the flag that was last matched. */
typedef struct {
    char **next;
    const char *name, *value;
} cursor;

/* Takes "--name VALUE" or "--name=VALUE". */
static bool take(cursor *c, const char *name) {
    const char *argument = c->next[0];
    size_t length = strlen(name);
    if (strncmp(argument, name, length) != 0 || (argument[length] && argument[length] != '=')) {
        return false;
    }
    c->name = name;
    c->value = argument[length] ? argument + length + 1 : *++c->next;
    if (!c->value || !c->value[0] || (!argument[length] && strncmp(c->value, "--", 2) == 0)) {
        usage_error("%s needs a value", name);
    }
    return true;
}

static uint64_t whole_number(const cursor *c, uint64_t least, uint64_t most) {
    errno = 0;
    uint64_t value = strtoull(c->value, NULL, 10);
    if (c->value[strspn(c->value, "0123456789")] || errno || value < least || value > most) {
        usage_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", c->name, least, most,
                    c->value);
    }
    return value;
}

static int64_t count(const cursor *c, uint64_t least) {
    return (int64_t)whole_number(c, least, INT_MAX);
}

static double positive_number(const cursor *c, double limit) {
    char *end = NULL;
    double value = strtod(c->value, &end);
    if (*end || !(value > 0 && value < limit)) {
        usage_error("%s takes a number above 0%s, not '%s'", c->name, limit == 1 ? " and below 1" : "", c->value);
    }
    return value;
}

static bool is(const cursor *c, const char *value) {
    return strcmp(c->value, value) == 0;
}

static bool take_table_flag(cursor *c, classify_flags *flags) {
    if (take(c, "--label")) {
        flags->label = c->value;
    } else if (take(c, "--ignore")) {
        if (flags->ignored_count == MAX_IGNORED) {
            usage_error("--ignore can be given at most %d times", MAX_IGNORED);
        }
        flags->ignored[flags->ignored_count++] = c->value;
    } else if (take(c, "--holdout")) {
        flags->holdout = positive_number(c, 1);
    } else if (take(c, "--separator")) {
        if (c->value[1] && !is(c, "tab")) {
            usage_error("--separator takes one character or \"tab\", not '%s'", c->value);
        }
        flags->table.separator = (char)(is(c, "tab") ? '\t' : c->value[0]);
    } else if (take(c, "--decimal")) {
        if (!is(c, "point") && !is(c, ".") && !is(c, "comma") && !is(c, ",")) {
            usage_error("--decimal takes point or comma, not '%s'", c->value);
        }
        flags->table.decimal = is(c, "point") || is(c, ".") ? '.' : ',';
    } else if (take(c, "--header-row")) {
        flags->table.header_row = is(c, "none") ? WK_HEADER_NONE : count(c, 1);
    } else {
        return false;
    }
    return true;
}

static void take_flag(cursor *c, classify_flags *flags) {
    enum { MAX_THREADS = 1024 };
    const char *argument = c->next[0];
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
        fputs(HELP, stdout);
        exit(EXIT_SUCCESS);
    } else if (strcmp(argument, "--resume") == 0) {
        flags->resume = true;
    } else if (take(c, "--model")) {
        flags->model = c->value;
    } else if (take(c, "--data")) {
        flags->data = c->value;
    } else if (take(c, "--epochs")) {
        flags->epochs = count(c, 1);
    } else if (take(c, "--batch-size")) {
        flags->batch_size = count(c, 2); /* BatchNorm cannot train on one row */
    } else if (take(c, "--lr")) {
        flags->lr = positive_number(c, INFINITY);
    } else if (take(c, "--seed")) {
        flags->seed = whole_number(c, 0, UINT64_MAX);
    } else if (take(c, "--threads")) {
        flags->threads = (int64_t)whole_number(c, 1, MAX_THREADS);
    } else if (take(c, "--prefetch")) {
        flags->prefetch = count(c, 0);
    } else if (take(c, "--device")) {
        flags->device = c->value;
    } else if (take(c, "--checkpoint")) {
        flags->checkpoint = c->value;
    } else if (take(c, "--checkpoint-every")) {
        flags->checkpoint_every = count(c, 1);
    } else if (take(c, "--stop-after")) {
        flags->stop_after = (int64_t)whole_number(c, 1, INT64_MAX);
    } else if (take(c, "--metrics")) {
        flags->metrics = c->value;
    } else if (take(c, "--log-every")) {
        flags->log_every = count(c, 1);
    } else if (take(c, "--predict")) {
        flags->predict = c->value;
    } else if (!take_table_flag(c, flags) && strcmp(argument, "--sync-bn") != 0) {
        usage_error(argument[0] == '-' ? "unknown flag '%s'" : "'%s' is not a flag, nor the value of one", argument);
    }
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return a && b &&
           (strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
                                  first.st_ino == second.st_ino));
}

static void check_together(const classify_flags *flags) {
    if (!find_model(flags->model)) {
        usage_error("this version has no model '%s': --model takes mlp or tiny", flags->model);
    }
    if (strcmp(flags->device, "cpu") != 0 && strcmp(flags->device, "cuda") != 0) {
        usage_error("--device takes cpu or cuda, not '%s'", flags->device);
    }
    if (!flags->checkpoint && (flags->resume || flags->checkpoint_every || !flags_ask_to_train(flags))) {
        usage_error("%s needs --checkpoint FILE", flags->resume             ? "--resume"
                                                  : flags->checkpoint_every ? "--checkpoint-every"
                                                                            : "--predict");
    }
    struct stat data;
    bool exists = flags->data && stat(flags->data, &data) == 0;
    if (exists && !S_ISDIR(data.st_mode) && !flags->label) {
        usage_error("'%s' is not a folder of IDX files. For a table, name its column of classes with --label COLUMN",
                    flags->data);
    }
    bool has_images = flags_ask_to_train(flags) && (!flags->data || (exists && S_ISDIR(data.st_mode)));
    if (has_images && (flags->label || flags->ignored_count || flags->holdout > 0)) {
        usage_error("--label, --ignore and --holdout are for a table: give one with --data FILE");
    }
    const char *const paths[] = {flags->checkpoint, flags->metrics, flags->data, flags->predict};
    for (size_t written = 0; written < 2; written++) {
        for (size_t other = written + 1; other < sizeof paths / sizeof paths[0]; other++) {
            if (is_same_file(paths[written], paths[other])) {
                usage_error("%s would overwrite '%s'", written ? "--metrics" : "--checkpoint", paths[other]);
            }
        }
    }
}

classify_flags parse_flags(int argc, char **argv) {
    classify_flags flags = {
        .model = "mlp", .device = "cpu", .epochs = 5, .lr = 3e-3, .log_every = 1, .table = WK_TABLE_DEFAULTS};
    for (cursor c = {.next = argv + 1}; c.next < argv + argc; c.next++) {
        take_flag(&c, &flags);
    }
    check_together(&flags);
    return flags;
}
