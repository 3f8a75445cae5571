/* Rows for random.h. PyTorch gives their shapes, dtypes and refusals, and a distribution stands in for its values. */
#include <math.h>

#include "tests/core/ops/table.h"

static double unit(double x) {
    return fmin(fmax(x, 0), 1);
}

static double standard_uniform(const op_trial *trial, double x) {
    (void)trial;
    return unit(x);
}

static double standard_normal(const op_trial *trial, double x) {
    (void)trial;
    return erfc(-x / sqrt(2)) / 2;
}

static double whole_numbers(double x, double low, double high) {
    return unit((floor(x) + 1 - low) / (high - low));
}

static double uniform(const op_trial *trial, double x) {
    return unit((x - REAL(b)) / (REAL(c) - REAL(b)));
}

static double normal(const op_trial *trial, double x) {
    return standard_normal(trial, (x - REAL(b)) / REAL(c));
}

static double exponential(const op_trial *trial, double x) {
    return unit(1 - exp(-REAL(b) * x));
}

static double bernoulli(const op_trial *trial, double x) {
    return x < 0 ? 0 : x < 1 ? 1 - REAL(b) : 1;
}

static double random_fill(const op_trial *trial, double x) {
    return whole_numbers(x, REAL(b), REAL(c));
}

static double randint(const op_trial *trial, double x) {
    return whole_numbers(x, REAL(a), REAL(b));
}

static double randperm(const op_trial *trial, double x) {
    return whole_numbers(x, 0, REAL(a));
}

static double multinomial(const op_trial *trial, double x) {
    double below = 0, total = 0;
    for (int64_t i = 0; i < trial->sample.operands[0].shape.v[0]; i++) {
        total += trial->sample.operands[0].literals[i];
        below = (double)i <= x ? total : below;
    }
    return below / total;
}

#define FILLS(parameters) "[2,3] " parameters "; [] " parameters "; [0,3] " parameters "; large: [130,517] " parameters
#define SHAPES(parameters) \
    parameters "(2,3) dtype;" parameters "() dtype;" parameters "(0,3) dtype; large:" parameters "(130,517) dtype;" \
               "refused:" parameters "(-1) dtype"

OP(uniform, IN_PLACE, (T(a), REAL(b), REAL(c), GENERATOR), "a.uniform(b, c)",
   FILLS("-1 3") "; [2] 1 1; refused: [2] 1 0; refused: [2] 0 inf", .distribution = uniform);
OP(normal, IN_PLACE, (T(a), REAL(b), REAL(c), GENERATOR), "a.normal(b, c)",
   FILLS("1 2") "; [2] 1 0; refused: [2] 0 -1; refused: [2] 0 nan", .distribution = normal);
OP(exponential, IN_PLACE, (T(a), REAL(b), GENERATOR), "a.exponential(b)", FILLS("2") "; refused: [2] 0",
   .distribution = exponential);
OP(bernoulli, IN_PLACE, (T(a), REAL(b), GENERATOR), "a.bernoulli(b)",
   FILLS("0.3") "; [2] 0; [2] 1; refused: [2] 1.5; refused: [2] nan", .distribution = bernoulli);
OP(random, IN_PLACE, (T(a), INT(b), INT(c), GENERATOR), "a.random(b, c)",
   FILLS("3 10") "; [3] 0 2; refused: [2] 1 1; refused: u8[2] 0 257; refused: u8[2] -1 2", .distribution = random_fill);

OP(rand, FRESH, (INTS(a), DTYPE(b), DEVICE, GENERATOR), "torch.rand(a, dtype=b)", SHAPES(""),
   .distribution = standard_uniform);
OP(randn, FRESH, (INTS(a), DTYPE(b), DEVICE, GENERATOR), "torch.randn(a, dtype=b)", SHAPES(""),
   .distribution = standard_normal);
#define LIKE "[2,3]; []; [0,3]; large: [130,517]"
OP(rand_like, FRESH, (T(a), GENERATOR), "torch.rand_like(a)", LIKE, .gradient = GRADIENT_CUT,
   .distribution = standard_uniform);
OP(randn_like, FRESH, (T(a), GENERATOR), "torch.randn_like(a)", LIKE, .gradient = GRADIENT_CUT,
   .distribution = standard_normal);
OP(randint, FRESH, (INT(a), INT(b), INTS(c), DTYPE(d), DEVICE, GENERATOR), "torch.randint(a, b, c, dtype=d)",
   SHAPES(" 2 9 ") "; large: -2e9 1.2e9 (9999) i64.dtype; refused: 2 2 (2) dtype", .distribution = randint);
OP(randperm, FRESH, (INT(a), DEVICE, GENERATOR), "torch.randperm(a)", "5; 1; 0; large: 50000; refused: -1",
   .distribution = randperm);

OP(multinomial, FRESH_OUT, (T(a), INT(b), INT(c), GENERATOR), "a.multinomial(b, bool(c))",
   "pos[2,4] 3 0; pos[2,4] 6 1; pos[3] 3 0; pos[0,3] 2 1; large: [5]=1,0,4,0.5,2 50000 1; refused: pos[3] 4 0;"
   "refused: [2]=1,-1 1 1; refused: [2]=1,nan 1 1; refused: [2]=1,inf 1 0; refused: [2,2]=1,1,0,0 1 1;"
   "refused: pos[3] 0 1; refused: pos[2,2,2] 1 1; refused: pos[0] 1 1; stricter: [3]=1,0,0 2 0",
   .distribution = multinomial);
