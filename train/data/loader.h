/* What the training loop may do with a loader, beyond the public calls. */
#ifndef WICK_TRAIN_DATA_LOADER_H
#define WICK_TRAIN_DATA_LOADER_H

#include <wick/data.h>

/* How the loop, on one rank, sees its loader. */
typedef struct {
    int rank, world_size; /* it gets that part of each batch */
    int64_t batches;      /* in an epoch; those beyond the loader's own are empty */
    wk_device device;
} wki_loader_view;

wki_loader_view wki_loader_view_of(const wk_loader *loader);
/* It works with an error pending. */
void wki_loader_set_view(wk_loader *loader, wki_loader_view view);

/* The part of wk_loader_state that ranks with data of their own have in common: "epoch" and "position". */
void wki_loader_place_state(wk_loader *loader, wk_state *state, const char *prefix);

#endif
