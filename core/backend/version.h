/* The number on which libwick and a plug-in must agree, and the list of kernel families that goes into it. */
#ifndef WICK_CORE_BACKEND_VERSION_H
#define WICK_CORE_BACKEND_VERSION_H

#include "core/backend/attention.h"
#include "core/backend/batch_norm.h"
#include "core/backend/convolution.h"
#include "core/backend/dropout.h"
#include "core/backend/embedding.h"
#include "core/backend/loss.h"
#include "core/backend/nccl.h"
#include "core/backend/normalization.h"
#include "core/backend/optimizer.h"
#include "core/backend/plugin.h"
#include "core/backend/pooling.h"
#include "core/backend/recurrent.h"

/* Raise it with any change to this folder that the counts below would not show. */
enum { WKI_PLUGIN_REVISION = 1 };

static inline uint64_t wki_plugin_version(void) {
#define WKI_SIZE_OF_FAMILY(family) sizeof(struct wki_##family##_kernels),
    const uint64_t parts[] = {WKI_EACH_FAMILY(WKI_SIZE_OF_FAMILY) WKI_PLUGIN_REVISION,
                              WK_VERSION_MAJOR,
                              WK_VERSION_MINOR,
                              WK_VERSION_PATCH,
                              WKI_FORMULA_COUNT,
                              sizeof(wki_plugin),
                              sizeof(wki_plugin_host),
                              sizeof(wki_nccl_calls),
                              sizeof(wki_backend)};
    uint64_t version = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        version = version * 1000003 + parts[i];
    }
    return version;
}

#endif
