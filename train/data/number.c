/* A number is taken apart here into digits and a power of ten. strtod rounds those, and since it never sees a decimal
 * mark, the locale plays no part. */
#include "train/data/number.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/text.h"

enum {
    MAX_DIGITS = 800,   /* more than can affect the rounding of a double, given a note of whether any others follow */
    EXACT_DIGITS = 15,  /* a double holds such an integer exactly */
    EXACT_POWER = 22,   /* and such a power of ten, so that their product or quotient is rounded once */
    EXPONENT_SIZE = 24, /* "e", a sign, an int64 and a NUL */
};
static const int64_t MAX_EXPONENT = INT64_MAX / 16; /* beyond any text's length, and far from overflow */

typedef struct {
    char digits[MAX_DIGITS + 1 + EXPONENT_SIZE]; /* without leading zeros */
    int count;
    int64_t exponent;
    bool dropped_nonzero;
} decimal_number;

static bool take_minus(const char **at) {
    static const char TYPOGRAPHIC[] = "\u2212";
    if (**at == TYPOGRAPHIC[0] && strncmp(*at, TYPOGRAPHIC, sizeof TYPOGRAPHIC - 1) == 0) {
        *at += sizeof TYPOGRAPHIC - 1;
        return true;
    }
    bool minus = **at == '-';
    *at += minus || **at == '+';
    return minus;
}

/* Returns how many there were. */
static int64_t take_digits(const char **at, decimal_number *number) {
    const char *start = *at;
    for (; wki_is_digit(**at); ++*at) {
        if (number->count == MAX_DIGITS) {
            number->exponent++;
            number->dropped_nonzero |= **at != '0';
        } else if (number->count > 0 || **at != '0') {
            number->digits[number->count++] = **at;
        }
    }
    return *at - start;
}

static bool take_exponent(const char **at, decimal_number *number) {
    bool negative = take_minus(at);
    const char *start = *at;
    int64_t exponent = 0;
    for (; wki_is_digit(**at); ++*at) {
        exponent = exponent > MAX_EXPONENT ? exponent : exponent * 10 + (**at - '0');
    }
    number->exponent += negative ? -exponent : exponent;
    return *at > start;
}

static double magnitude_of(decimal_number *number) {
    static const double POWERS[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (number->count == 0) {
        return 0;
    }
    if (number->count <= EXACT_DIGITS && llabs(number->exponent) <= EXACT_POWER) {
        int64_t whole = 0;
        for (int i = 0; i < number->count; i++) {
            whole = whole * 10 + (number->digits[i] - '0');
        }
        double power = POWERS[llabs(number->exponent)];
        return number->exponent < 0 ? (double)whole / power : (double)whole * power;
    }
    if (number->dropped_nonzero) {
        number->digits[number->count++] = '1';
        number->exponent--;
    }
    snprintf(number->digits + number->count, EXPONENT_SIZE, "e%lld", (long long)number->exponent);
    return strtod(number->digits, NULL);
}

bool wki_parse_number(const char *text, char decimal, double *value) {
    decimal_number number; /* its digits are left unset: this runs for every cell */
    number.count = 0;
    number.exponent = 0;
    number.dropped_nonzero = false;

    const char *at = text;
    bool negative = take_minus(&at);
    char first = *at;
    int64_t whole_digits = take_digits(&at, &number);
    char mark = *at;
    if (mark == (decimal == '.' ? ',' : '.') || mark == ' ' || mark == '\'') {
        if (whole_digits < 1 || whole_digits > 3 || first == '0') {
            return false;
        }
        while (*at == mark) {
            at++;
            if (take_digits(&at, &number) != 3) {
                return false;
            }
        }
    }
    int64_t fraction_digits = 0;
    if (*at == decimal) {
        at++;
        fraction_digits = take_digits(&at, &number);
        number.exponent -= fraction_digits;
    }
    if (*at == 'e' || *at == 'E') {
        at++;
        if (!take_exponent(&at, &number)) {
            return false;
        }
    }
    if (*at != '\0' || whole_digits + fraction_digits == 0) {
        return false;
    }
    if (value) {
        *value = negative ? -magnitude_of(&number) : magnitude_of(&number);
    }
    return true;
}

bool wki_starts_like_number(const char *text) {
    static const char *const SIGNS[] = {"\u2212", "€", "£", "¥"};
    text += strspn(text, " +-.,($<>~");
    for (size_t i = 0; i < sizeof SIGNS / sizeof SIGNS[0]; i++) {
        if (*text == SIGNS[i][0] && strncmp(text, SIGNS[i], strlen(SIGNS[i])) == 0) {
            text += strlen(SIGNS[i]);
            text += strspn(text, " -.,");
        }
    }
    return wki_is_digit(*text);
}
