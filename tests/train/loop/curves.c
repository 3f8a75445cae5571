/* The picture of a run's curves, and its axes. */
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <wick/curves.h>

#include "tests/train/loop/trainer.h"
#include "train/loop/axis.h"
#include "train/loop/curves.h"

static const char *labels_of(wki_axis axis) {
    static char text[256];
    char *end = text;
    for (int i = 0; i < axis.tick_count; i++) {
        end = stpcpy(stpcpy(end, i ? " " : ""), axis.ticks[i].label);
    }
    return text;
}

TEST(ticks_are_round_and_short) {
    ck_assert_str_eq(labels_of(wki_linear_axis(0.28, 0.71)), "0.3 0.4 0.5 0.6 0.7");
    ck_assert_str_eq(labels_of(wki_linear_axis(-0.1, 0.12)), "-0.10 -0.05 0.00 0.05 0.10");
    ck_assert_str_eq(labels_of(wki_linear_axis(0, 3e-5)), "0 5e-6 1e-5 1.5e-5 2e-5 2.5e-5 3e-5");
    ck_assert_str_eq(labels_of(wki_linear_axis(0, 0)), "-1.0 -0.5 0.0 0.5 1.0");
    ck_assert_str_eq(labels_of(wki_logarithmic_axis(0.26, 2.4)), "0.3 0.5 0.7 1 2");
    ck_assert_str_eq(labels_of(wki_logarithmic_axis(0.008, 4)), "0.01 0.03 0.1 0.3 1 3");
    ck_assert_str_eq(labels_of(wki_logarithmic_axis(0.5, 1e12)), "1e0 1e2 1e4 1e6 1e8 1e10 1e12");
    ck_assert_str_eq(labels_of(wki_step_axis(1, 3)), "0 1 2 3");
    ck_assert_str_eq(labels_of(wki_step_axis(1, 2345)), "0 500 1000 1500 2000");
    ck_assert_str_eq(labels_of(wki_step_axis(1, 1300000)), "0 0.2M 0.4M 0.6M 0.8M 1M 1.2M");
}

static void assert_labels_tell_the_truth(wki_axis axis) {
    ck_assert_int_ge(axis.tick_count, 2);
    for (int i = 0; i < axis.tick_count; i++) {
        const wki_tick *tick = &axis.ticks[i];
        ck_assert(fabs(strtod(tick->label, NULL) - tick->value) <= 1e-12 * fabs(tick->value));
        ck_assert(i == 0 || wki_axis_share(&axis, tick->value) > wki_axis_share(&axis, tick[-1].value));
        ck_assert_uint_le(strlen(tick->label), strlen("-1.00002e-200"));
    }
}

TEST(an_axis_has_true_ticks_at_any_scale) {
    const double ratios[] = {1, 1 + DBL_EPSILON, 1.0002, 1.3, 21, 999, 1e9};
    for (int power = -290; power <= 290; power += abs(power) < 20 ? 1 : 27) {
        for (size_t i = 0; i < COUNT_OF(ratios); i++) {
            double low = 3.1 * pow(10, power);
            assert_labels_tell_the_truth(wki_linear_axis(low, low * ratios[i]));
            assert_labels_tell_the_truth(wki_linear_axis(-low * ratios[i], low));
            assert_labels_tell_the_truth(wki_logarithmic_axis(low / 5, low * ratios[i]));
        }
    }
    assert_labels_tell_the_truth(wki_linear_axis(-1e300, 1e300));
    assert_labels_tell_the_truth(wki_linear_axis(0, DBL_TRUE_MIN));
    assert_labels_tell_the_truth(wki_logarithmic_axis(DBL_TRUE_MIN, 1e300));
}

static const char *picture_of(const wk_curves *curves) {
    wk_curves_write_svg(curves, "curves.svg");
    assert_ok();
    return read_text("curves.svg");
}

TEST(training_and_validation_share_a_panel_and_its_scale) {
    wk_curves *curves = wk_curves_new();
    ck_assert_int_eq(count_of(picture_of(curves), "no steps yet"), 1);
    wk_curves_add(curves, 0, WK_METRICS({"lr", 0.1}, {"loss", 3}));
    wk_curves_add(curves, 1, WK_METRICS({"loss", 1}, {"val_loss", 3}));
    wk_curves_add(curves, 2, WK_METRICS({"loss", 2}, {"val_loss", 1}, {"val_accuracy", 0.5}));
    const char *svg = picture_of(curves);
    ck_assert_int_eq(count_of(svg, "<g "), 3);
    ck_assert(strstr(svg, ">loss<") < strstr(svg, ">accuracy<") && strstr(svg, ">accuracy<") < strstr(svg, ">lr<"));
    ck_assert_int_eq(count_of(svg, "points=\"0.0,9.8 200.0,206.2 400.0,108.0 \""), 1);
    ck_assert_int_eq(count_of(svg, "points=\"200.0,9.8 400.0,206.2 \""), 1);
    ck_assert(strstr(svg, ">train 2<") && strstr(svg, ">validation 1<"));
    wk_curves_free(curves);
}

TEST(values_that_are_not_finite_break_the_line_and_names_are_escaped) {
    wk_curves *curves = wk_curves_new();
    const double values[] = {1, DBL_MAX, NAN, -DBL_MAX, 2, INFINITY};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        wk_curves_add(curves, (int64_t)i + 1, WK_METRICS({"a<b & é>", values[i]}, {"never", NAN}));
    }
    const char *svg = picture_of(curves);
    ck_assert(count_of(svg, "<polyline") == 2 && count_of(svg, "not finite") == 2);
    ck_assert(strstr(svg, ">a&lt;b &amp; é&gt;<") && !strstr(svg, "nan") && !strstr(svg, "inf"));
    wk_curves_add(curves, 7, WK_METRICS({"new", 1}, {"two\nlines", 1}));
    assert_error(WK_ERROR_ARGUMENT, "curves_add()", "value 1");
    wk_curves_add(curves, 5, WK_NO_METRICS);
    assert_error(WK_ERROR_ARGUMENT, "step 5 cannot follow step 6");
    ck_assert_str_eq(picture_of(curves), svg);
    wk_curves_free(curves);
}

enum { LONG_RUN = 20001, SPIKE = 12345 };

static void add_steps(wk_curves *curves, int64_t first, int64_t last) {
    for (int64_t step = first; step <= last; step++) {
        wk_curves_add(curves, step, WK_METRICS({"the loss", step == SPIKE ? 50 : 1 / (double)step}));
    }
}

TEST(a_long_curve_is_thinned_to_means_and_keeps_its_extremes) {
    wk_curves *curves = wk_curves_new();
    add_steps(curves, 1, LONG_RUN);
    const wki_curve *curve = &curves->v[0];
    ck_assert_uint_eq(curve->count, LONG_RUN / 64 + 1);
    double sum = 0;
    for (int step = 65; step <= 128; step++) {
        sum += 1.0 / step;
    }
    ck_assert(curve->points[1].first_step == 65 && curve->points[1].last_step == 128);
    ck_assert_double_eq_tol(curve->points[1].mean, sum / 64, 1e-15);
    ck_assert(curve->points[SPIKE / 64].high == 50 && curve->points[curve->count - 1].last_step == LONG_RUN);
    const char *svg = picture_of(curves);
    ck_assert(strlen(svg) < 20000 && strstr(svg, "<polygon") && strstr(svg, "log scale"));
    wk_curves_free(curves);
}

static void copy_curves(wk_curves *to, wk_curves *from, const char *text) {
    wk_state *states[] = {wk_state_new(), wk_state_new()};
    wk_curves_state(to, states[0], "curves/");
    if (from) {
        wk_curves_state(from, states[1], "curves/");
    } else {
        wk_state_add_text(states[1], "curves/", "points", text);
    }
    wk_state_copy_(states[0], states[1], NULL);
    wk_state_free(states[0]);
    wk_state_free(states[1]);
}

TEST(curves_go_on_from_their_state_as_if_never_stopped) {
    wk_curves *whole = wk_curves_new();
    wk_curves *resumed = wk_curves_new();
    add_steps(whole, 1, 1601);
    add_steps(resumed, 1, 1700);
    copy_curves(resumed, whole, NULL);
    add_steps(whole, 1602, 4000);
    add_steps(resumed, 1602, 4000);
    const char *damaged[] = {"1 1 1 1 0 0 0 loss", "1 1 1\n1 0 0 0 loss\n", "1 1 1 1 nan 0 0 loss\n",
                             "1 1 1 1 0 0 0 \n"};
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        copy_curves(resumed, NULL, damaged[i]);
        assert_error(WK_ERROR_FORMAT, "damaged");
    }
    ck_assert_str_eq(picture_of(resumed), picture_of(whole));
    wk_curves_free(whole);
    wk_curves_free(resumed);
}
