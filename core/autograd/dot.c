/* The graph in Graphviz's DOT language. */
#include <errno.h>
#include <string.h>

#include "core/autograd/accumulator.h"
#include "core/autograd/graph.h"

static void write_escaped(FILE *file, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') {
            fputc('\\', file);
        }
        fputc(*text, file);
    }
}

static void write_node(FILE *file, const wki_node *node, size_t number) {
    bool is_leaf = wki_is_accumulator(node);
    fprintf(file, "  n%zu [%slabel=\"", number, is_leaf ? "shape=ellipse, " : "");
    write_escaped(file, node->op->name);
    if (!is_leaf && node->site.path && node->site.path[0]) {
        fputs(" in ", file);
        write_escaped(file, node->site.path);
    }
    fprintf(file, "\\n%s %s%s\"];\n", wk_dtype_name(node->output_types[0].dtype),
            wki_ints_text(node->output_types[0].shape).text, node->output_count > 1 ? ", ..." : "");
}

/* Arrows point the way that the data went. */
static wk_status write_graph(FILE *file, const wki_graph *graph) {
    fputs("digraph wick {\n  node [shape=box];\n", file);
    for (size_t t = 0; t < graph->task_count; t++) {
        const wki_task *task = &graph->tasks[t];
        write_node(file, task->node, t);
        for (size_t i = 0; i < task->node->input_count; i++) {
            size_t source = graph->targets[task->first_edge + i];
            if (source != WKI_NO_TASK) {
                fprintf(file, "  n%zu -> n%zu [label=\"%zu\"];\n", source, t, i);
            }
        }
    }
    if (fputs("}\n", file) == EOF || fflush(file) != 0 || ferror(file)) {
        return wki_fail(WK_ERROR_IO, "the file could not be written: %s", strerror(errno));
    }
    return WK_OK;
}

wk_status wk_graph_write_dot(wk_tensors outputs, FILE *file) {
    bool entered = wki_enter("graph_write_dot", WKI_CALLER);
    wk_scope scope = wk_scope_begin();
    wki_graph graph = {0};
    if (!file) {
        wki_fail(WK_ERROR_ARGUMENT, "the file is NULL");
    } else if (wki_check_list(outputs, "the outputs") == WK_OK && wki_graph_walk(&graph, outputs) == WK_OK) {
        write_graph(file, &graph);
    }
    wki_graph_free(&graph);
    wk_scope_end(scope, NULL);
    wki_leave(entered);
    return wk_error();
}
