/* The checks of a convolution's settings, which its modules make before they see an input. */
#ifndef WICK_CORE_OPS_CONVOLUTION_H
#define WICK_CORE_OPS_CONVOLUTION_H

#include <wick/convolution.h>

/* Gives a list of one number, or of `dims`, one for each dimension. Each must be `least` or more. */
wk_status wki_spread_conv_setting(wk_ints *list, int dims, int64_t least, const char *name);

/* Checks the options, and spreads their lists. */
wk_status wki_resolve_conv_options(wk_conv_options *options, int dims, bool transposed);

#endif
