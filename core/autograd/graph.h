/* The nodes behind some roots, listed in an order in which backward can run them. */
#ifndef WICK_CORE_AUTOGRAD_GRAPH_H
#define WICK_CORE_AUTOGRAD_GRAPH_H

#include "core/autograd/node.h"

#define WKI_NO_TASK SIZE_MAX

/* One node's part in one walk. Nodes themselves hold nothing of a walk, so walks can nest, or run on several threads.
 */
typedef struct {
    wki_node *node;
    size_t first_edge;   /* its edges' entries in the graph's `targets` */
    size_t first_output; /* its outputs' place in a list of all the graph's outputs */
    size_t waiting;      /* edges that lead here */
    bool is_wanted;      /* its gradient is asked for */
    bool runs;           /* its backward is needed */
    bool is_done;
} wki_task;

typedef struct {
    wki_task *tasks; /* newest first, so every edge leads to a later task */
    size_t task_count, task_capacity;
    size_t *targets; /* for each edge, its task or WKI_NO_TASK */
    size_t edge_count, edge_capacity;
    size_t output_count;
} wki_graph;

/* Walks from the tensors, which must not be NULL. The scope keeps the nodes alive. Free the graph on failure too. */
wk_status wki_graph_walk(wki_graph *graph, wk_tensors roots);
void wki_graph_free(wki_graph *graph);

/* The node's task, or NULL if the walk did not reach it. */
wki_task *wki_graph_find(const wki_graph *graph, const wki_node *node);

#endif
