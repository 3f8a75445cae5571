/* Undoes what formulas.h defines for one compute type, so that it can be included for the next. */
#undef WICK_CORE_BACKEND_FORMULAS_H
#undef WKI_COMPUTE
#undef WKI_LIBM
#undef WKI_FAST
#undef WKI_MULTIPLY_ADD
