/* The instruction sets, and how a family of kernels finds its vector loops for the chosen one.
 *
 * A family's header defines the type wki_NAME_loops and then says WKI_DECLARE_LOOPS(NAME). Its source in loops/, which
 * the build compiles for each instruction set in float32 and float64, says WKI_DEFINE_LOOPS(NAME) = {...}. A kernel
 * then calls wki_NAME_loops_for(dtype), which gives the float32 loops for bfloat16. */
#ifndef WICK_CORE_CPU_ISA_H
#define WICK_CORE_CPU_ISA_H

#include <wick/base.h>

/* The fastest first. */
#ifdef __x86_64__
#define WKI_EACH_ISA(X, argument) X(avx512, argument) X(avx2, argument) X(portable, argument)
#elif defined(__aarch64__)
#define WKI_EACH_ISA(X, argument) X(neon, argument) X(portable, argument)
#else
#define WKI_EACH_ISA(X, argument) X(portable, argument)
#endif

/* The chosen set's place in that list. wki_cpu_backend sets it. */
extern size_t wki_isa;

#define WKI_DECLARE_TABLES(isa, type) extern const type type##_##isa##_f32, type##_##isa##_f64;
#define WKI_LIST_TABLES(isa, type) {&type##_##isa##_f32, &type##_##isa##_f64},
#define WKI_DECLARE_LOOPS(family) \
    WKI_EACH_ISA(WKI_DECLARE_TABLES, wki_##family##_loops) \
    static inline const wki_##family##_loops *wki_##family##_loops_for(wk_dtype dtype) { \
        static const wki_##family##_loops *const tables[][2] = {WKI_EACH_ISA(WKI_LIST_TABLES, wki_##family##_loops)}; \
        return tables[wki_isa][dtype == WK_F64]; \
    }

/* The build defines WKI_VARIANT, as avx2_f32 for instance. */
#define WKI_TABLE_NAME(type, variant) WKI_PASTE_TABLE_NAME(type, variant)
#define WKI_PASTE_TABLE_NAME(type, variant) type##_##variant
#define WKI_DEFINE_LOOPS(family) const wki_##family##_loops WKI_TABLE_NAME(wki_##family##_loops, WKI_VARIANT)

#endif
