/* What the safetensors reader and writer agree on. A file is the length of a JSON header, the header, and the tensors'
 * bytes with no gaps. All that Wick adds lies in the header's metadata, which other readers pass over. */
#ifndef WICK_TRAIN_CHECKPOINT_SAFETENSORS_H
#define WICK_TRAIN_CHECKPOINT_SAFETENSORS_H

#include <string.h>

#include "train/checkpoint/fletcher32.h"

#define WKI_METADATA "__metadata__"
#define WKI_VERSION_KEY "wick.format_version"
#define WKI_SCORE_KEY "wick.score"
#define WKI_TEXT_KEY "wick.text."         /* and the entry's name */
#define WKI_CHECKSUM_KEY "wick.checksum." /* the same */

enum { WKI_MOST_HEADER_BYTES = 100000000 }; /* the format's own limit */

/* An entry's checksum runs over its name, type and shape, and then its values. */
static inline wki_fletcher32 wki_safetensors_checksum_begin(const char *name, const char *type, wk_ints shape) {
    wki_fletcher32 sum = {0};
    wki_fletcher32_add(&sum, name, strlen(name) + 1);
    wki_fletcher32_add(&sum, type, strlen(type) + 1);
    wki_fletcher32_add(&sum, shape.v, (size_t)shape.n * sizeof shape.v[0]);
    return sum;
}

static inline uint32_t wki_safetensors_text_checksum(const char *name, const char *text) {
    wki_fletcher32 sum = wki_safetensors_checksum_begin(name, "TEXT", WK_NO_DIMS);
    wki_fletcher32_add(&sum, text, strlen(text));
    return wki_fletcher32_end(sum);
}

#endif
