/* Lines along one dimension, shared among threads. A line that cannot be used in place passes through scratch memory.
 */
#include "core/cpu/lines.h"

#include "core/cpu/parallel.h"
#include "core/cpu/stream.h"
#include "core/runtime/allocator.h"

enum { OUT = 2, OPERANDS = 3, LINE_OVERHEAD_CYCLES = 100 };

typedef struct {
    const wki_line_pass *pass;
    struct {
        wki_stream stream;
        int64_t length; /* 0 if it is absent */
        int64_t scratch_offset;
    } operands[OPERANDS];
    int64_t group; /* lines at a time */
    char *scratch;
    int64_t scratch_per_part;
} line_walk;

static void run_lines(void *context, int64_t begin, int64_t end, int part) {
    const line_walk *walk = context;
    wki_line line = {.length = walk->operands[0].length};
    for (line.index = begin; line.index < end; line.index += line.count) {
        line.count = wki_min(walk->group, end - line.index);
        for (int i = 0; i < OPERANDS; i++) {
            const wki_stream *stream = &walk->operands[i].stream;
            int64_t length = walk->operands[i].length;
            int64_t offset = part * walk->scratch_per_part + walk->operands[i].scratch_offset;
            void *buffer = walk->scratch ? walk->scratch + offset : NULL;
            if (length > 0 && i == OUT) {
                line.out = wki_stream_target(stream, line.index * length, line.count * length, buffer);
            } else if (length > 0) {
                line.in[i] = wki_stream_read(stream, line.index * length, line.count * length, buffer);
            }
        }
        walk->pass->body(walk->pass->context, &line);
        int64_t length = walk->operands[OUT].length;
        if (length > 0 && !walk->operands[OUT].stream.is_dense) {
            wki_stream_write(&walk->operands[OUT].stream, line.index * length, line.count * length, line.out);
        }
    }
}

wk_status wki_for_each_line(const wki_line_pass *pass) {
    if (pass->out && wki_array_numel(pass->out) == 0) {
        return WK_OK;
    }
    wki_order order = {1, {pass->dim}};
    wki_order_row_major(&order, pass->in[0], ~(1U << pass->dim));
    int64_t lines = 1;
    for (int i = 1; i < order.count; i++) {
        lines *= pass->in[0]->sizes[order.dims[i]];
    }

    line_walk walk;
    walk.pass = pass;
    walk.group = pass->in_groups ? wki_max(1, WKI_BLOCK / wki_max(1, pass->in[0]->sizes[pass->dim])) : 1;
    walk.scratch_per_part = 0;
    const wki_array *arrays[OPERANDS] = {pass->in[0], pass->in[1], pass->out};
    for (int i = 0; i < OPERANDS; i++) {
        walk.operands[i].length = arrays[i] ? arrays[i]->sizes[pass->dim] : 0;
        walk.operands[i].scratch_offset = walk.scratch_per_part;
        if (!arrays[i]) {
            continue;
        }
        wki_stream *stream = &walk.operands[i].stream;
        wki_stream_open(stream, arrays[i], arrays[i], &order, i == OUT ? pass->out_loops : pass->in_loops);
        if (!stream->is_dense) {
            /* A length that this cuts short is beyond any memory still, and cannot overflow. */
            int64_t length = wki_min(walk.operands[i].length, INT64_MAX / 64);
            walk.scratch_per_part += wki_round_up(walk.group * length * stream->loops->size, WKI_ALIGNMENT);
        }
    }
    double line_cycles = (double)walk.operands[0].length * pass->cycles + LINE_OVERHEAD_CYCLES;
    int parts = wki_parts_for(lines, (double)lines * line_cycles);
    walk.scratch = walk.scratch_per_part > 0 ? wki_alloc_array((size_t)parts, (size_t)walk.scratch_per_part) : NULL;
    if (!walk.scratch && walk.scratch_per_part > 0) {
        return WK_ERROR_MEMORY;
    }
    wki_parallel(lines, parts, run_lines, &walk);
    wki_free(walk.scratch);
    return WK_OK;
}
