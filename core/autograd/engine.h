/* The engine: one backward pass over a graph. */
#ifndef WICK_CORE_AUTOGRAD_ENGINE_H
#define WICK_CORE_AUTOGRAD_ENGINE_H

#include "core/autograd/graph.h"

/* Looks at the graph before the first node runs and after each, to see which leaves are done. */
typedef struct wki_pass_watcher {
    void (*look)(struct wki_pass_watcher *self, const wki_graph *graph);
} wki_pass_watcher;

typedef struct {
    wki_graph graph;
    wk_tensor **grads;  /* for each output of each task, the sum so far; the pass holds a reference to each */
    bool to_all_leaves; /* if not, the gradients of wanted tasks stay in `grads` */
    bool retain_graph, create_graph;
    bool drops_nan;            /* each formula's NaNs become zeros */
    wki_pass_watcher *watcher; /* or NULL */
} wki_pass;

/* Decides which tasks run, from those that are wanted, and refuses if any of them could not. It changes nothing. */
wk_status wki_pass_check(wki_pass *pass);

/* Adds to the gradient of one output of a task, and takes over the reference. */
wk_status wki_pass_deliver(wki_pass *pass, const wki_task *task, size_t output, wk_tensor *grad);

wk_status wki_pass_run(wki_pass *pass);

/* wk_backward of loss * scale. At a scale of 0 the loss counts for nothing even where it is NaN, as the mean of an
 * empty shard is. Every node still runs, since a collective among them may bring gradients from other ranks. */
wk_status wki_backward_scaled(wk_tensor *loss, double scale, wki_pass_watcher *watcher);

#endif
