/* How a correlation is cut up for the threads, and what a method of computing it provides.
 *
 * The pixels go in blocks, and the columns of the weights in panels. The panels that read the same input channels form
 * a bundle. A thread stages a block of a bundle's input, and multiplies it by one panel after another. */
#ifndef WICK_CORE_CPU_CORRELATION_PASS_H
#define WICK_CORE_CPU_CORRELATION_PASS_H

#include <stdatomic.h>

#include "core/cpu/convolution_loops.h"
#include "core/cpu/correlation.h"

/* What the columns of a panel, and so the lanes of a vector, run across. */
typedef enum {
    WKI_ACROSS_OUTPUTS, /* a bundle is a group, and a panel some of its output channels */
    WKI_ACROSS_INPUTS,  /* a bundle is a group, and a panel one output channel, whose columns are added up in the end */
    WKI_ACROSS_GROUPS   /* a bundle is several groups, and a panel one output channel of each */
} wki_lanes;

/* An offset that stays negative with any real one added. One for each axis does not overflow. */
#define WKI_PADDING (INT64_MIN / 4)

/* A thread's own memory and state. */
typedef struct {
    _Alignas(WKI_ALIGNMENT) _Atomic int64_t taken; /* of this part's items, by any thread */
    int64_t block;                                 /* the one in hand */
    int64_t staged_block, staged_bundle;           /* what `offsets` and `staged` hold; the block is -1 at first */
    int64_t pixels;                                /* in that block */
    int64_t *offsets;
    char *staged, *products;
    char *start;   /* one row of a panel: the bias, or zeros */
    char *weights; /* a panel, where the pass has only one block */
    wki_lookahead ahead;
    bool met_nonfinite; /* so the result is to be found again, directly */
} wki_workspace;

typedef struct wki_correlation_method wki_correlation_method;

typedef struct {
    wki_correlation c;
    const wki_correlation_method *method;
    const wki_convolution_loops *loops;
    int64_t value_size;

    /* wki_plan_panels fills these in. A panel has `columns` at most, and `depth` rows in the array of weights. */
    wki_lanes lanes;
    int64_t columns, bundle_panels, panels, depth;

    /* The method fills these in, from the sizes and layouts alone. */
    int64_t blocks, block_pixels;
    double multiply_adds; /* for a pixel and a column; `depth` unless it says otherwise */
    int64_t packed_rows;  /* of a panel as it multiplies by it; likewise */
    /* The sizes of a workspace's `offsets`, `staged` and `products`. */
    int64_t offset_count, staged_values, product_rows;
    /* The direct method's own. The pitch is the values from a staged pixel to the next. */
    int64_t block_sizes[WKI_CORRELATION_AXES], staged_pixels, pitch;

    int64_t chunks; /* of blocks; an item of work is a panel of a chunk */
    int parts;
    wki_lookahead arrays; /* as a whole, with the rows that a block reads beyond its share as `next` */
    wki_workspace *workspaces;
    int64_t *weight_offsets, *depth_offsets; /* for each of `depth`: in the weights, and for the method's own use */
    /* Every panel of the weights, or of each chunk's sums for them. With one block each is used once, so a thread keeps
     * it in its workspace and in its cache. */
    char *weights;
} wki_pass;

struct wki_correlation_method {
    /* Returns false if the method cannot do this correlation, or would be slow at it. */
    bool (*plan)(wki_pass *p);
    /* These two are optional. */
    void (*list_depth)(const wki_pass *p);
    void (*stage)(const wki_pass *p, wki_workspace *w, int64_t bundle);
    /* From the weights to a packed panel, or back if the pass fills them. */
    void (*move_weights)(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed);
    void (*fill_output)(const wki_pass *p, wki_workspace *w, int64_t panel, const char *packed);
    /* Adds the block's share of the weights' gradient to a packed panel, or for the first block replaces it. */
    void (*add_to_weights)(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed, bool is_first);
};

/* The direct method takes any correlation. */
extern const wki_correlation_method wki_direct_method, wki_depthwise_method, wki_winograd_method;

/* `columns` is a multiple of a vector's lanes. */
void wki_plan_panels(wki_pass *p, wki_lanes lanes, int64_t columns);

/* A panel's columns in the output or the bias, whose rows the caller lists, and its part of the weights. */
wki_listed_rows wki_panel_channels(const wki_pass *p, const wki_channels *array, int64_t panel);
wki_listed_rows wki_panel_weights(const wki_pass *p, int64_t panel);

/* The values from one of a panel's packed rows to the next: its columns, in whole vectors. */
int64_t wki_panel_pitch(const wki_pass *p, int64_t panel);

/* Gathers or scatters some of a panel's weights, as the pass needs. */
void wki_move_weight_rows(const wki_pass *p, const wki_listed_rows *rows, char *values);
/* The `move_weights` of a method that takes them as they are. */
void wki_move_plain_weights(const wki_pass *p, wki_workspace *w, int64_t panel, char *packed);

#endif
