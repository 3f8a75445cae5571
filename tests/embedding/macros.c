/* Every public macro, in a program that is both C and C++. headers.sh builds it in each dialect with each compiler. */
#include <stdio.h>
#include <string.h>
#include <wick/wick.h>

static int failures;

static void expect(bool holds, const char *what) {
    if (!holds || wk_error()) {
        fprintf(stderr, "%s does not hold. %s\n", what, wk_error_message());
        failures++;
    }
}
#define EXPECT(condition) expect(condition, #condition)

static void check_ints(int two) {
    size_t three = (size_t)two + 1;
    int64_t four = (int64_t)two + 2;
    unsigned char five = (unsigned char)(two + 3);
    wk_ints shape = WK_INTS(two, three, four, five, -1);
    EXPECT(shape.n == 5 && shape.v[0] == 2 && shape.v[1] == 3 && shape.v[2] == 4 && shape.v[3] == 5);
    EXPECT(shape.v[4] == -1 && shape.v[5] == 0);
    shape = two == 2 ? WK_INTS(0) : WK_NO_DIMS;
    EXPECT(shape.n == 1 && WK_NO_DIMS.n == 0 && WK_INTS(1, 2, 3, 4, 5, 6, 7, 8).v[WK_MAX_RANK - 1] == 8);
    EXPECT(wk_numel(wk_ones(WK_INTS(three, two), WK_F32, WK_CPU)) == 6);
    EXPECT(WK_CUDA(three).index == 3 && WK_CUDA(four).type == WK_DEVICE_CUDA && WK_CPU.index == 0);
    EXPECT(WK_NO_PADDING_IDX < 0 && WK_MACHINE_EPS < 0);
}

static void check_lists(void) {
    wk_tensor *x = wk_requires_grad_(wk_ones(WK_INTS(2), WK_F64, WK_CPU), true), *const fixed = x;
    EXPECT(wk_numel(wk_cat(WK_TENSORS(x, fixed, wk_neg(x)), 0)) == 6);
    EXPECT(WK_TENSORS(x, NULL).n == 2 && WK_TENSORS(NULL, x).v[1] == x && WK_NO_TENSORS.n == 0);

#ifdef __cplusplus
    auto kept = WK_TENSORS(wk_full_like(x, 3));
#else
    wk_tensors kept = WK_TENSORS(wk_full_like(x, 3));
#endif
    wk_backward_options options = WK_BACKWARD_DEFAULTS;
    options.upstream = WK_NO_TENSORS;
    options.upstream = kept;
    wk_autograd_backward(WK_TENSORS(wk_neg(x)), WK_NO_TENSORS, &options);
    EXPECT(wk_item(wk_sum(wk_grad(x))) == -6);

    char own[] = "own";
    EXPECT(WK_STRINGS("a", own).n == 2 && strcmp(WK_STRINGS("a", own).v[1], "own") == 0 && WK_NO_STRINGS.n == 0);
    EXPECT(wk_metrics_find(WK_METRICS({"loss", 0.5}, {own, (double)kept.n}), "own") == 1 && WK_NO_METRICS.n == 0);

    wk_module *nothing = wk_sequential_new(WK_NO_MODULES);
    EXPECT(wk_children(nothing).n == 0);
    wk_module_free(nothing);
}

static int next_number(void) {
    static int count;
    return count++;
}

/* Or the same seed would give other weights with another compiler. */
static void check_order(void) {
    wk_ints numbers = WK_INTS(next_number(), next_number(), next_number());
    EXPECT(numbers.v[0] == 0 && numbers.v[1] == 1 && numbers.v[2] == 2);

    wk_manual_seed(1);
    wk_module *first = wk_linear_new(2, 2, NULL);
    wk_module *second = wk_linear_new(2, 2, NULL);
    wk_module *third = wk_linear_new(2, 2, NULL);
    wk_module *in_turn = wk_sequential_new(WK_MODULES(first, second, third));
    wk_manual_seed(1);
    wk_module *nested = wk_sequential_new(
        WK_MODULES(wk_sequential_new(WK_MODULES(wk_linear_new(2, 2, NULL), wk_linear_new(2, 2, NULL))),
                   wk_linear_new(2, 2, NULL)));
    wk_tensor *x = wk_ones(WK_INTS(2), WK_F32, WK_CPU);
    EXPECT(wk_item(wk_sum(wk_ne(wk_forward(in_turn, x), wk_forward(nested, x)))) == 0);
    wk_module_free(in_turn);
    wk_module_free(nested);
}

/* Padding holds anything, and only gcc can tell where it is. */
#if __has_builtin(__builtin_clear_padding)
#define HAVE_SAME_FIELDS(a, b) \
    (__builtin_clear_padding(&(a)), __builtin_clear_padding(&(b)), memcmp(&(a), &(b), sizeof(a)) == 0)
#else
#define HAVE_SAME_FIELDS(a, b) ((a).size == (b).size)
#endif

#define CHECK_DEFAULTS(macro, type, init) \
    { \
        type from_macro = macro, from_init; /* NOLINT(bugprone-macro-parentheses): it is a list in braces */ \
        expect(init(&from_init, sizeof from_init) == WK_OK && HAVE_SAME_FIELDS(from_macro, from_init), \
               #macro " == " #init); \
    }

/* headers.sh defines it with all that the headers have. */
#ifndef EVERY_DEFAULTS_MACRO
#define EVERY_DEFAULTS_MACRO CHECK_DEFAULTS(WK_ADAM_DEFAULTS, wk_adam_options, wk_adam_options_init)
#endif

int main(int argc, char **argv) {
    (void)argv;
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", WK_VERSION_MAJOR, WK_VERSION_MINOR, WK_VERSION_PATCH);
    EXPECT(strcmp(version, wk_library_version()) == 0);
    wk_scope scope = wk_scope_begin();
    check_ints(argc + 1);
    check_lists();
    check_order();
    EVERY_DEFAULTS_MACRO
    wk_scope_end(scope, NULL);
    return failures != 0;
}
