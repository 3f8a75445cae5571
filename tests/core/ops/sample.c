/* Reading a sample's text, and the values that it stands for. */
#include "tests/core/ops/sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const op_dtype_words[OP_DTYPE_COUNT] = {"f32", "f64", "bf16", "i64", "u8", "bool"};

static const double edge_values[] = {NAN, -INFINITY, INFINITY, 0, 1, -1, 0.5, -3};
enum { EDGE_COUNT = sizeof edge_values / sizeof edge_values[0], STEPS = 97 };

int64_t op_count(wk_ints shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.n; d++) {
        count *= shape.v[d];
    }
    return count;
}

static void expect(bool condition, const char *text) {
    if (!condition) {
        fprintf(stderr, "op table: cannot read a sample at \"%.40s\"\n", text);
        exit(EXIT_FAILURE);
    }
}

static bool take(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " ");
    bool found = strncmp(*cursor, word, strlen(word)) == 0;
    *cursor += found ? strlen(word) : 0;
    return found;
}

static double read_number(const char **cursor) {
    char *end = NULL;
    double number = strtod(*cursor, &end);
    expect(end != *cursor, *cursor);
    *cursor = end;
    return number;
}

static wk_ints read_ints(const char **cursor, const char *closing) {
    wk_ints ints = {0};
    while (!take(cursor, closing)) {
        expect(ints.n < WK_MAX_RANK, *cursor);
        ints.v[ints.n++] = (int64_t)read_number(cursor);
        take(cursor, ",");
    }
    return ints;
}

static void read_word(const char **cursor, op_operand *operand) {
    if (take(cursor, "pos")) {
        operand->fill = FILL_POSITIVE;
    } else if (take(cursor, "edge")) {
        operand->fill = FILL_EDGE;
    } else if (take(cursor, "ties")) {
        operand->fill = FILL_TIES;
    } else if (take(cursor, "below")) {
        char *end = NULL;
        *operand = (op_operand){FILL_INDEX, .dtype = WK_I64, .typed = true, .parameter = strtol(*cursor, &end, 10)};
        *cursor = end;
    } else if (take(cursor, "const")) {
        operand->constant = true;
    } else if (take(cursor, "running")) {
        operand->fill = FILL_POSITIVE;
        operand->constant = operand->written = true;
    } else {
        for (operand->dtype = 0; !take(cursor, op_dtype_words[operand->dtype]); operand->dtype++) {
            expect(operand->dtype + 1 < OP_DTYPE_COUNT, *cursor);
        }
        operand->typed = true;
    }
    take(cursor, ".");
}

static void read_tensor(const char **cursor, op_operand *operand) {
    while (!take(cursor, "[")) {
        if (take(cursor, "dtype")) {
            operand->fill = FILL_DTYPE;
            operand->constant = true;
            return;
        }
        read_word(cursor, operand);
    }
    operand->shape = read_ints(cursor, "]");
    if (take(cursor, "=")) {
        operand->fill = FILL_LITERAL;
        expect(op_count(operand->shape) <= OP_MAX_LITERALS, *cursor);
        for (int64_t i = 0; i < op_count(operand->shape); i++) {
            expect(i == 0 || take(cursor, ","), *cursor);
            operand->literals[i] = read_number(cursor);
        }
    }
}

static void read_operand(const char **cursor, op_sample *sample) {
    expect(sample->operand_count < OP_MAX_OPERANDS, *cursor);
    op_operand *operand = &sample->operands[sample->operand_count++];
    operand->dtype = WK_F64;
    if (take(cursor, "<")) {
        bool whole = (*cursor)[strspn(*cursor, "-0123456789")] == '>';
        *operand = (op_operand){FILL_SCALAR, .dtype = whole ? WK_I64 : WK_F64, .typed = true, .constant = true};
        operand->literals[0] = read_number(cursor);
        expect(take(cursor, ">"), *cursor);
    } else {
        read_tensor(cursor, operand);
    }
}

static void read_argument(const char **cursor, op_sample *sample) {
    expect(sample->argument_count < OP_MAX_ARGUMENTS, *cursor);
    op_argument *argument = &sample->arguments[sample->argument_count++];
    argument->first = sample->operand_count;
    if (take(cursor, "none")) {
        argument->kind = ARGUMENT_NONE;
    } else if (take(cursor, "(")) {
        argument->kind = ARGUMENT_INTS;
        argument->ints = read_ints(cursor, ")");
    } else if (take(cursor, "{")) {
        argument->kind = ARGUMENT_LIST;
        while (!take(cursor, "}")) {
            read_operand(cursor, sample);
        }
    } else if (strchr("-0123456789", **cursor) || strncmp(*cursor, "inf", 3) == 0 || strncmp(*cursor, "nan", 3) == 0) {
        argument->kind = ARGUMENT_NUMBER;
        argument->number = read_number(cursor);
    } else {
        read_operand(cursor, sample);
    }
    argument->count = sample->operand_count - argument->first;
}

bool op_sample_next(const char **cursor, op_sample *sample) {
    *cursor += strspn(*cursor, "; ");
    if (!**cursor) {
        return false;
    }
    *sample = (op_sample){.kind = SAMPLE_PLAIN, .smooth = true, .last_dtype = WK_BOOL};
    snprintf(sample->text, sizeof sample->text, "%.*s", (int)strcspn(*cursor, ";"), *cursor);
    static const char *const kinds[] = {"mixed:", "large:", "refused:", "stricter:"};
    for (int k = 0; k < 4; k++) {
        if (take(cursor, kinds[k])) {
            sample->kind = SAMPLE_MIXED << k;
        }
    }
    while (!take(cursor, ";") && **cursor) {
        read_argument(cursor, sample);
    }
    int64_t run = 1;
    for (int i = 0; i < sample->operand_count; i++) {
        op_operand *operand = &sample->operands[i];
        if (operand->fill == FILL_EDGE) {
            operand->parameter = run;
            run = run == 1 ? EDGE_COUNT : run + 3;
        }
        bool chosen = operand->fill == FILL_EDGE || operand->fill == FILL_TIES || operand->fill == FILL_LITERAL;
        if (chosen && !operand->typed) {
            sample->smooth &= operand->constant;
            sample->last_dtype = operand->fill == FILL_TIES ? sample->last_dtype : WK_BF16;
        }
    }
    return true;
}

int op_sample_retype(op_sample *sample, wk_dtype first, wk_dtype rest) {
    int count = 0;
    for (int i = 0; i < sample->operand_count; i++) {
        if (!sample->operands[i].typed) {
            sample->operands[i].dtype = count++ ? rest : first;
        }
    }
    return count;
}

bool op_sample_is_empty(const op_sample *sample) {
    bool empty = false;
    for (int i = 0; i < sample->operand_count; i++) {
        bool of_factory = sample->operands[i].fill == FILL_DTYPE;
        empty |= op_count(of_factory ? sample->arguments[0].ints : sample->operands[i].shape) == 0;
    }
    return empty;
}

/* The value for one of the STEPS. They are 32nds below 4, which bfloat16 holds. */
static double value_of_step(const op_operand *o, int step) {
    if (o->fill == FILL_INDEX) {
        return (double)(step % o->parameter);
    }
    double value = (double)(step + 8) / 32;
    value = o->fill == FILL_TIES ? step % 3 - 1 : o->fill == FILL_ANY && step % 5 < 2 ? -value : value;
    if (wk_dtype_is_floating_point(o->dtype)) {
        return value;
    }
    double whole = ceil(fabs(2 * value));
    return o->dtype == WK_BOOL ? (double)(step % 2) : o->dtype == WK_U8 ? whole : copysign(whole, value);
}

void op_sample_values(const op_sample *sample, int operand, double *values) {
    const op_operand *o = &sample->operands[operand];
    int64_t count = op_count(o->shape), serial = 0;
    for (int i = 0; i < operand; i++) {
        serial += op_count(sample->operands[i].shape);
    }
    double known[STEPS] = {0}; /* each step has come up within two rounds */
    for (int64_t i = 0; i < count; i++, serial++) {
        /* Each round takes the steps in another order, so a sample of up to STEPS values has no ties. */
        int step = (int)((serial * 37 + serial / STEPS * 11 + 20) % STEPS);
        if (o->fill == FILL_EDGE) {
            values[i] = edge_values[i / o->parameter % EDGE_COUNT];
        } else if (o->fill == FILL_LITERAL || o->fill == FILL_SCALAR) {
            values[i] = o->literals[i];
        } else {
            known[step] = i < 2 * (int64_t)STEPS ? value_of_step(o, step) : known[step];
            values[i] = known[step];
        }
    }
}
