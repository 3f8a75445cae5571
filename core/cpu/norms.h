/* The norm of many arrays together, which clipping needs. */
#ifndef WICK_CORE_CPU_NORMS_H
#define WICK_CORE_CPU_NORMS_H

#include "core/backend/backend.h"

/* 0 if there are no elements. */
wk_status wki_cpu_total_norm(double *total, const wki_array *in, size_t count, double p);

#endif
