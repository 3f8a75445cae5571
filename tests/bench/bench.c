/* wick-bench's command line and its line of JSON. No time is judged. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "tests/examples/program.h"

static const struct {
    const char *name;
    json_int_t parameters, flops, bytes;
} workloads[] = {
    {"tiny", 4938, 647168, 0},         {"mlp", 537354, 308150272, 0},        {"resnet", 77754, 3574382592, 0},
    {"gpt", 842496, 10871635968, 0},   {"update-small", 288000, 0, 9216000}, {"mlp-odd", 983840, 449917622, 0},
    {"cnn-odd", 99447, 2303461758, 0}, {"mlp-single", 537354, 2407424, 0},   {"gpt-single", 842496, 679477248, 0},
};

TEST_EACH(a_workload_prints_one_line_of_json_with_its_size, COUNT_OF(workloads)) {
    const char *out = expect(run("wick-bench %s --threads 1 --device cpu --seconds 0", workloads[_i].name), 0, "").out;
    ck_assert_ptr_eq(strchr(out, '\n'), out + strlen(out) - 1);
    json_t *line = json_loads(out, 0, NULL);
    ck_assert_pstr_eq(json_string_value(json_object_get(line, "workload")), workloads[_i].name);
    ck_assert_double_gt(json_number_value(json_object_get(line, "ms_per_step")), 0);
    ck_assert_double_gt(json_number_value(json_object_get(line, "rss_mib")), 0);
    ck_assert_int_eq(json_integer_value(json_object_get(line, "threads")), 1);
    ck_assert_int_eq(json_integer_value(json_object_get(line, "parameters")), workloads[_i].parameters);
    ck_assert_int_eq(json_integer_value(json_object_get(line, "flops")), workloads[_i].flops);
    ck_assert_int_eq(json_integer_value(json_object_get(line, "bytes")), workloads[_i].bytes);
    json_decref(line);
}

TEST(wrong_usage_names_the_cause_and_exits_with_2) {
    expect(run("wick-bench"), 2, "tiny, mlp, resnet, gpt, update-small, update-large");
    expect(run("wick-bench huge"), 2, "unknown workload 'huge'");
    expect(run("wick-bench tiny mlp"), 2, "one workload at a time");
    expect(run("wick-bench tiny --fast"), 2, "unknown flag '--fast'");
    expect(run("wick-bench tiny --threads"), 2, "--threads needs a value");
    expect(run("wick-bench tiny --threads 1.5"), 2, "not '1.5'");
    expect(run("wick-bench tiny --device tpu"), 2, "cpu or cuda");
}

TEST(a_failure_prints_no_result_and_exits_with_1) {
    setenv("WICK_CPU_ISA", "mmx", 1);
    ck_assert_str_eq(expect(run("wick-bench tiny"), 1, "WICK_CPU_ISA").out, "");
    ck_assert_str_eq(expect(run("wick-bench update-small"), 1, "WICK_CPU_ISA").out, "");
}
