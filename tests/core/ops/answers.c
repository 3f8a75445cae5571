/* Questions for PyTorch, as lines of JSON, and its answers, as lines of a key, a tab and a text. */
#include "tests/core/ops/answers.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/ops/compare.h"

enum { KEY_SIZE = 512 };

typedef struct {
    char *key;        /* owns the line */
    const char *text; /* moves on as letters are read */
} answer;

struct op_answers {
    FILE *questions;
    bool thorough;
    answer *sorted;
    size_t count;
};

op_answers *op_answers_ask(FILE *questions, bool thorough) {
    op_answers *answers = calloc(1, sizeof *answers);
    if (!answers) {
        abort();
    }
    *answers = (op_answers){.questions = questions, .thorough = thorough};
    return answers;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const answer *)a)->key, ((const answer *)b)->key);
}

static bool read_file(op_answers *answers, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        return false;
    }
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *tab = strchr(line, '\t');
        if (tab) {
            answer *grown = realloc(answers->sorted, (answers->count + 1) * sizeof(answer));
            if (!grown) {
                abort();
            }
            *tab = '\0';
            answers->sorted = grown;
            answers->sorted[answers->count++] = (answer){line, tab + 1};
            line = NULL;
        }
    }
    free(line);
    fclose(file);
    return true;
}

op_answers *op_answers_read(const char *folder, bool thorough) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*.txt", folder);
    op_answers *answers = op_answers_ask(NULL, thorough);
    glob_t files;
    bool read = glob(pattern, 0, NULL, &files) == 0;
    for (size_t i = 0; read && i < files.gl_pathc; i++) {
        read = read_file(answers, files.gl_pathv[i]);
    }
    globfree(&files);
    if (!read) {
        op_answers_free(answers);
        return NULL;
    }
    if (answers->count > 0) {
        qsort(answers->sorted, answers->count, sizeof(answer), compare_keys);
    }
    return answers;
}

void op_answers_free(op_answers *answers) {
    for (size_t i = 0; i < answers->count; i++) {
        free(answers->sorted[i].key);
    }
    free(answers->sorted);
    free(answers);
}

bool op_answers_are_thorough(const op_answers *answers) {
    return answers && answers->thorough;
}

static void write_ints(FILE *file, wk_ints ints) {
    fputc('[', file);
    for (int d = 0; d < ints.n; d++) {
        fprintf(file, "%s%lld", d ? "," : "", (long long)ints.v[d]);
    }
    fputc(']', file);
}

static void write_operand(FILE *file, const op_trial *trial, int operand) {
    const op_operand *o = &trial->sample.operands[operand];
    const char *kind = o->fill == FILL_DTYPE ? "dtype" : o->fill == FILL_SCALAR ? "scalar" : "tensor";
    fprintf(file, "{\"kind\":\"%s\",\"dtype\":\"%s\",\"wanted\":%d,\"written\":%d,\"shape\":", kind,
            op_dtype_words[o->dtype], op_is_wanted(trial, operand), o->written);
    write_ints(file, o->shape);
    fputs(",\"values\":\"", file);
    double *values = op_operand_values(trial, operand);
    for (int64_t i = 0; i < op_count(o->shape); i++) {
        fprintf(file, " %.17g", values[i]);
    }
    free(values);
    fputs("\"}", file);
}

static void write_question(FILE *file, const op_trial *trial, const char *key, const char *kind, int written) {
    const op_sample *sample = &trial->sample;
    fprintf(file, "{\"key\":\"%s\",\"kind\":\"%s\",\"call\":\"%s\",\"in_place\":%d,\"random\":%d,\"written\":%d", key,
            kind, trial->row->torch, trial->form == OP_IN_PLACE, trial->row->distribution || trial->row->unset,
            written);
    fprintf(file, ",\"file\":\"%s\",\"operands\":[", strrchr(trial->row->file, '/') + 1);
    for (int i = 0; i < sample->operand_count; i++) {
        fputs(i ? "," : "", file);
        write_operand(file, trial, i);
    }
    fputs("],\"arguments\":[", file);
    for (int i = 0; i < sample->argument_count; i++) {
        static const char *const kinds[] = {"operand", "list", "ints", "number", "none"};
        const op_argument *argument = &sample->arguments[i];
        fprintf(file, "%s{\"kind\":\"%s\",\"first\":%d,\"count\":%d,\"number\":\"%.17g\",\"ints\":", i ? "," : "",
                kinds[argument->kind], argument->first, argument->count, argument->number);
        write_ints(file, argument->ints);
        fputc('}', file);
    }
    fputs("]}\n", file);
}

static answer *ask(const op_trial *trial, char *key, const char *kind, int written) {
    op_answers *answers = trial->run->answers;
    if (!answers) {
        return NULL;
    }
    if (answers->questions) {
        write_question(answers->questions, trial, key, kind, written);
        return NULL;
    }
    answer *found = bsearch(&(answer){key, NULL}, answers->sorted, answers->count, sizeof(answer), compare_keys);
    bool stored = found && *found->text != '\n';
    op_expect(trial, stored, "PyTorch's answer is not stored: run scripts/parity --update");
    trial->run->compared += stored;
    return stored ? found : NULL;
}

static char ask_letter(const op_trial *trial, const char *kind, int written) {
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%s %s", trial->row->name, kind);
    answer *found = ask(trial, key, kind, written);
    if (!found) {
        return OP_NO_ANSWER;
    }
    return *found->text++;
}

char op_torch_accepts(const op_trial *trial) {
    return ask_letter(trial, "accepts", 0);
}

char op_torch_dtype(const op_trial *trial) {
    return ask_letter(trial, "dtypes", 0);
}

char op_torch_survives(const op_trial *trial, int written) {
    return ask_letter(trial, "survives", written);
}

/* Reads "d[2,3] 1 2 3 4 5 6", as float64 whatever the letter says. A NaN takes its value from `stand_in`, if any. */
static wk_tensor *read_tensor(const char **cursor, const wk_tensor *stand_in) {
    char *next = strchr(*cursor, '[');
    wk_ints shape = {0};
    for (next++; *next != ']'; next += *next == ',') {
        shape.v[shape.n++] = strtoll(next, &next, 10);
    }
    next++;
    double *values = op_values_new(op_count(shape));
    double *own = stand_in && op_same_ints(wk_shape(stand_in), shape) ? op_values_of(stand_in) : NULL;
    for (int64_t i = 0; i < op_count(shape); i++) {
        values[i] = strtod(next, &next);
        values[i] = own && isnan(values[i]) ? own[i] : values[i];
    }
    wk_tensor *t = wk_from_array(values, shape, WK_F64, WK_CPU);
    free(values);
    free(own);
    *cursor = next + strspn(next, " ");
    return t;
}

bool op_torch_values(const op_trial *trial, op_trial *torch) {
    const op_sample *sample = &trial->sample;
    char dtypes[OP_MAX_OPERANDS + 1] = "", key[KEY_SIZE];
    for (int i = 0; i < sample->operand_count; i++) {
        dtypes[i] = OP_DTYPE_LETTERS[sample->operands[i].dtype];
    }
    snprintf(key, sizeof key, "%s(%s) %s%s", trial->row->functions[trial->form] + strlen("wk_"), sample->text, dtypes,
             trial->wanted ? " grad" : "");
    const answer *found = ask(trial, key, "values", 0);
    if (!found) {
        return false;
    }
    *torch = (op_trial){.status = *found->text == OP_TORCH_REFUSES ? WK_ERROR_ARGUMENT : WK_OK};
    const char *cursor = found->text + 1 + (found->text[1] == ' ');
    while (!torch->status && *cursor != '|' && torch->result_count < OP_MAX_RESULTS) {
        int i = torch->result_count++;
        op_expect(trial, i >= trial->result_count || *cursor == OP_DTYPE_LETTERS[wk_dtype_of(trial->results[i])],
                  "result %d has not PyTorch's dtype, '%c'", i, *cursor);
        torch->results[i] = read_tensor(&cursor, NULL);
    }
    for (int i = 0; !torch->status && i < sample->operand_count; i++) { /* these follow the bar */
        if (sample->operands[i].written) {
            torch->tensors[i] = read_tensor(&cursor, NULL);
        } else if (op_is_wanted(trial, i)) {
            torch->grads[i] = read_tensor(&cursor, trial->grads[i]);
        }
    }
    return true;
}
