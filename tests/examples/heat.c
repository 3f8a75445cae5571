/* wick-heat, as a user runs it. */
#include <stdlib.h>
#include <string.h>

#include "tests/examples/program.h"

static double value_of(outcome result, const char *name) {
    const char *line = strstr(result.out, name);
    ck_assert_msg(line, "the output is \"%.1500s\"", result.out);
    return strtod(line + strlen(name), NULL);
}

TEST(the_network_finds_the_diffusivity_and_the_exact_solution) {
    outcome result = expect(run("wick-heat --diffusivity 0.05"), 0, "t 1.00");
    ck_assert_double_eq_tol(value_of(result, "diffusivity="), 0.05, 0.001);
    ck_assert_double_lt(value_of(result, "largest_error="), 0.05);
}

TEST(a_wrong_result_is_a_failure) {
    expect(run("wick-heat --steps 1"), 1, "more --steps");
    expect(run("wick-heat --diffusivity 0"), 2, "above 0");
}
