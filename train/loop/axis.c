/* Choosing ticks and spelling them. A label is made from a whole number and a power of ten, so it shows no rounding and
 * does not depend on the locale. */
#include "train/loop/axis.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_INTERVALS = WKI_MOST_TICKS - 1,
    LEAST_PLAIN_POWER = -4, /* labels from 0.0001 to 999999 have no exponent */
    MOST_PLAIN_POWER = 5
};
static const double MARGIN = 0.05;    /* of the range, so that no line runs along the frame */
static const double NARROWEST = 1e-4; /* of the values' size: a narrower range would need labels that do not fit */
static const double SMALLEST = 1e-300;

typedef struct {
    int64_t digits;
    int power;
} decimal;

static double value_of(decimal number) {
    return (double)number.digits * pow(10, number.power);
}

/* The least of 1, 2 and 5 times a power of ten that cuts `range` into few enough intervals. */
static decimal round_interval(double range) {
    decimal interval = {1, (int)floor(log10(range / MOST_INTERVALS))};
    while (value_of(interval) * MOST_INTERVALS < range) {
        interval = interval.digits == 5 ? (decimal){1, interval.power + 1}
                                        : (decimal){interval.digits == 1 ? 2 : 5, interval.power};
    }
    return interval;
}

/* Writes the number with -power digits after the point, and then the suffix. */
static void spell(wki_tick *tick, decimal number, const char *suffix) {
    int decimals = number.power < 0 ? -number.power : 0;
    int64_t unit = llround(pow(10, decimals));
    int64_t size = llabs(number.digits) * llround(pow(10, number.power + decimals));
    char text[4 * sizeof tick->label];
    snprintf(text, sizeof text, "%s%" PRId64 "%s%.*" PRId64 "%s", number.digits < 0 ? "-" : "", size / unit,
             decimals ? "." : "", decimals % 20, size % unit, suffix);
    *(char *)mempcpy(tick->label, text, strnlen(text, sizeof tick->label - 1)) = '\0';
}

static decimal shortest(decimal number) {
    while (number.digits != 0 && number.digits % 10 == 0) {
        number = (decimal){number.digits / 10, number.power + 1};
    }
    return number.digits ? number : (decimal){0, 0};
}

static void add_tick(wki_axis *axis, decimal number, bool is_plain) {
    if (axis->tick_count == WKI_MOST_TICKS) {
        return;
    }
    wki_tick *tick = &axis->ticks[axis->tick_count++];
    tick->value = value_of(number);
    if (is_plain || number.digits == 0) {
        spell(tick, is_plain ? number : shortest(number), "");
        return;
    }
    number = shortest(number);
    int decimals = (int)log10((double)llabs(number.digits));
    char exponent[16];
    snprintf(exponent, sizeof exponent, "e%d", number.power + decimals);
    spell(tick, (decimal){number.digits, -decimals}, exponent);
}

static bool has_plain_label(int power) {
    return power >= LEAST_PLAIN_POWER && power <= MOST_PLAIN_POWER;
}

static int64_t first_multiple(double low, decimal interval) {
    return (int64_t)ceil(low / value_of(interval));
}

wki_axis wki_step_axis(double low, double high) {
    static const char *const SUFFIXES[] = {"", "k", "M", "G", "T", "P", "E"};
    /* Curves that start late, or only near step 0, keep the room that they need. */
    wki_axis axis = {.low = low <= high / 2 ? 0 : floor(low * (1 - NARROWEST)), .high = fmax(high, 1)};
    decimal interval = round_interval(fmax(axis.high - axis.low, MOST_INTERVALS));
    int thousands = axis.high < 1e4 ? 0 : (int)(log10(axis.high) / 3);
    for (int64_t i = first_multiple(axis.low, interval); axis.tick_count < WKI_MOST_TICKS; i++) {
        decimal number = {i * interval.digits, interval.power};
        if (value_of(number) > axis.high) {
            break;
        }
        wki_tick *tick = &axis.ticks[axis.tick_count++];
        tick->value = value_of(number);
        spell(tick, shortest((decimal){number.digits, number.power - 3 * thousands}), i ? SUFFIXES[thousands] : "");
    }
    return axis;
}

wki_axis wki_linear_axis(double low, double high) {
    double size = fmax(fabs(low), fabs(high));
    double margin = size < SMALLEST ? 1 : high - low < NARROWEST * size ? size / 10 : (high - low) * MARGIN;
    wki_axis axis = {.low = low - margin, .high = high + margin};
    decimal interval = round_interval(axis.high - axis.low);
    bool is_plain = has_plain_label((int)floor(log10(size + margin)));
    for (int64_t i = first_multiple(axis.low, interval); (double)i * value_of(interval) <= axis.high; i++) {
        add_tick(&axis, (decimal){i * interval.digits, interval.power}, is_plain);
    }
    return axis;
}

wki_axis wki_logarithmic_axis(double low, double high) {
    double decades = log10(high) - log10(low);
    wki_axis axis = {
        .low = log10(low) - decades * MARGIN, .high = log10(high) + decades * MARGIN, .is_logarithmic = true};
    /* The first digits of a decade's ticks: about evenly spaced, and as many as fit. */
    const char *digits = decades < 1.3 ? "12357" : decades < 2.2 ? "125" : decades < 3.3 ? "13" : "1";
    int stride = (int)ceil((axis.high - axis.low) / MOST_INTERVALS);
    bool is_plain = has_plain_label((int)ceil(axis.low)) && has_plain_label((int)floor(axis.high));
    for (int power = (int)floor(axis.low); power <= (int)floor(axis.high); power++) {
        for (const char *text = digits; *text; text++) {
            int64_t digit = *text - '0';
            double place = power + log10((double)digit);
            if (power % stride == 0 && place >= axis.low && place <= axis.high && fabs(place) <= -log10(SMALLEST)) {
                add_tick(&axis, (decimal){digit, power}, is_plain);
            }
        }
    }
    return axis;
}

double wki_axis_share(const wki_axis *axis, double value) {
    double place = !axis->is_logarithmic ? value : value > 0 ? log10(value) : axis->low;
    return fmax(0, fmin((place - axis->low) / (axis->high - axis->low), 1));
}
