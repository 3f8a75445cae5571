/* Walking the graph with a heap of pending edges. The newest node comes off first, and all edges to one node come off
 * together, so the walk needs neither recursion nor a set of visited nodes. */
#include "core/autograd/graph.h"

#include "core/autograd/history.h"
#include "core/runtime/allocator.h"

typedef struct {
    wki_node *node;
    size_t edge; /* the entry of `targets` that waits for the node's task; WKI_NO_TASK for a root */
} pending_edge;

typedef struct {
    pending_edge *items;
    size_t count, capacity;
} edge_heap;

static wk_status push(edge_heap *heap, pending_edge item) {
    if (wki_reserve(&heap->items, &heap->capacity, heap->count + 1, sizeof item)) {
        return wk_error();
    }
    size_t i = heap->count++;
    for (; i > 0 && heap->items[(i - 1) / 2].node->sequence < item.node->sequence; i = (i - 1) / 2) {
        heap->items[i] = heap->items[(i - 1) / 2];
    }
    heap->items[i] = item;
    return WK_OK;
}

static pending_edge pop(edge_heap *heap) {
    pending_edge top = heap->items[0];
    pending_edge last = heap->items[--heap->count];
    size_t i = 0;
    for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
        if (child + 1 < heap->count && heap->items[child + 1].node->sequence > heap->items[child].node->sequence) {
            child++;
        }
        if (heap->items[child].node->sequence <= last.node->sequence) {
            break;
        }
        heap->items[i] = heap->items[child];
    }
    heap->items[i] = last;
    return top;
}

static wk_status add_task(wki_graph *graph, edge_heap *heap, wki_node *node) {
    if (wki_reserve(&graph->tasks, &graph->task_capacity, graph->task_count + 1, sizeof(wki_task)) ||
        wki_reserve(&graph->targets, &graph->edge_capacity, graph->edge_count + node->input_count, sizeof(size_t))) {
        return wk_error();
    }
    graph->tasks[graph->task_count++] =
        (wki_task){.node = node, .first_edge = graph->edge_count, .first_output = graph->output_count};
    graph->output_count += node->output_count;
    for (size_t i = 0; i < node->input_count; i++) {
        size_t edge = graph->edge_count++;
        graph->targets[edge] = WKI_NO_TASK;
        if (node->edges[i].node && push(heap, (pending_edge){node->edges[i].node, edge})) {
            return wk_error();
        }
    }
    return WK_OK;
}

wk_status wki_graph_walk(wki_graph *graph, wk_tensors roots) {
    *graph = (wki_graph){0};
    edge_heap heap = {0};
    for (size_t i = 0; i < roots.n && wki_refresh_history(roots.v[i]) == WK_OK; i++) {
        wki_node *node = wki_node_adopt(wki_node_ref(wki_edge_of(roots.v[i]).node));
        if (node) {
            push(&heap, (pending_edge){node, WKI_NO_TASK});
        }
    }
    for (const wki_node *current = NULL; heap.count && !wk_error();) {
        pending_edge item = pop(&heap);
        if (item.node != current && add_task(graph, &heap, item.node)) {
            break;
        }
        current = item.node;
        if (item.edge != WKI_NO_TASK) {
            graph->targets[item.edge] = graph->task_count - 1;
            graph->tasks[graph->task_count - 1].waiting++;
        }
    }
    wki_free(heap.items);
    return wk_error();
}

void wki_graph_free(wki_graph *graph) {
    wki_free(graph->tasks);
    wki_free(graph->targets);
}

wki_task *wki_graph_find(const wki_graph *graph, const wki_node *node) {
    size_t low = 0;
    size_t high = node ? graph->task_count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        wki_task *task = &graph->tasks[middle];
        if (task->node == node) {
            return task;
        }
        if (task->node->sequence > node->sequence) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return NULL;
}
