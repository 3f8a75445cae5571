/* Reading and checking wick-classify's command line. */
#include "flags.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "recipe.h"

static const char HELP[] =
    "Usage: wick-classify [FLAGS]\n"
    "Trains a classifier and prints its accuracy on held-out data, as a last line such as test_accuracy=0.8974, or\n"
    "labels new data from a checkpoint.\n"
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
    "  --model mlp|tiny|resnet   hidden layers of 512 and 256, or one of 64, or for images a residual network\n"
    "                            (default mlp)\n"
    "  --epochs N                (default 5)\n"
    "  --batch-size N            at least 2 (default 128, or 64 for resnet, and less for a small dataset)\n"
    "  --lr RATE                 (default 3e-3)\n"
    "  --dropout SHARE           before the last layer (default 0)\n"
    "  --seed N                  for the weights, the order and the held-out rows (default 0)\n"
    "\n"
    "Predicting\n"
    "  --predict FILE            print a CSV column with a label for each row of a table, or each image of an IDX or\n"
    "                            .npy file. It needs only --checkpoint; with --data, it trains first.\n"
    "\n";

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
        if (c->value[1] && !value_is(c, "tab")) {
            usage_error("--separator takes one character or \"tab\", not '%s'", c->value);
        }
        flags->table.separator = (char)(value_is(c, "tab") ? '\t' : c->value[0]);
    } else if (take(c, "--decimal")) {
        if (!value_is(c, "point") && !value_is(c, ".") && !value_is(c, "comma") && !value_is(c, ",")) {
            usage_error("--decimal takes point or comma, not '%s'", c->value);
        }
        flags->table.decimal = value_is(c, "point") || value_is(c, ".") ? '.' : ',';
    } else if (take(c, "--header-row")) {
        flags->table.header_row = value_is(c, "none") ? WK_HEADER_NONE : count_from(c, 1);
    } else {
        return false;
    }
    return true;
}

static void take_flag(cursor *c, classify_flags *flags) {
    if (asks_for_help(c)) {
        printf("%s%s", HELP, TRAINING_HELP);
        exit(EXIT_SUCCESS);
    } else if (take(c, "--model")) {
        flags->model = c->value;
    } else if (take(c, "--data")) {
        flags->data = c->value;
    } else if (take(c, "--epochs")) {
        flags->epochs = count_from(c, 1);
    } else if (take(c, "--batch-size")) {
        flags->training.batch_size = count_from(c, 2); /* BatchNorm cannot train on one row */
    } else if (take(c, "--predict")) {
        flags->predict = c->value;
    } else if (!take_table_flag(c, flags) && !take_training_flag(c, &flags->training)) {
        refuse_argument(c);
    }
}

static void check_together(const classify_flags *flags) {
    const model_kind *kind = find_model(flags->model);
    if (!kind) {
        usage_error("there is no model '%s': --model takes mlp, tiny or resnet", flags->model);
    }
    if (kind->takes_images && flags->label) {
        usage_error("--model %s takes images, not a table", flags->model);
    }
    if (!flags->training.checkpoint && !flags_ask_to_train(flags)) {
        usage_error("--predict needs --checkpoint FILE");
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
    check_training_flags(&flags->training, (named_file[]){{"--data", flags->data}, {"--predict", flags->predict}}, 2);
}

classify_flags parse_flags(int argc, char **argv) {
    classify_flags flags = {
        .training = TRAINING_FLAGS_DEFAULTS, .model = "mlp", .epochs = 5, .table = WK_TABLE_DEFAULTS};
    flags.training.lr = 3e-3;
    for (cursor c = {.next = argv + 1}; c.next < argv + argc; c.next++) {
        take_flag(&c, &flags);
    }
    check_together(&flags);
    return flags;
}
