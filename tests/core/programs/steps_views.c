/* The steps that make sources, views and aliases, or change a shape in place. */
#include "tests/core/programs/program.h"

enum { GRAD_OFF_PERCENT = 6, MAX_PARTS = 6 };

/* A view, as steps through the row-major positions of its source. */
typedef struct {
    int source;
    wk_ints shape, steps;
    int start;
} mapping;

static mapping whole(const program *p, int t) {
    wk_ints shape = elements_of(p, t)->shape;
    return (mapping){t, shape, row_major_steps(shape), 0};
}

static void remove_dim(mapping *map, int dim) {
    for (int d = dim; d + 1 < map->shape.n; d++) {
        map->shape.v[d] = map->shape.v[d + 1];
        map->steps.v[d] = map->steps.v[d + 1];
    }
    map->steps.n = --map->shape.n;
}

static void insert_dim(mapping *map, int dim, int64_t size, int64_t step) {
    for (int d = map->shape.n; d > dim; d--) {
        map->shape.v[d] = map->shape.v[d - 1];
        map->steps.v[d] = map->steps.v[d - 1];
    }
    map->shape.v[dim] = size;
    map->steps.v[dim] = step;
    map->steps.n = ++map->shape.n;
}

static void narrow(mapping *map, int dim, int start, int size) {
    map->start += start * (int)map->steps.v[dim];
    map->shape.v[dim] = size;
}

static bool fits(wk_ints shape) {
    return shape.n <= MAX_DIMS && shape_count(shape) <= MAX_CELLS;
}

static elements elements_under(const program *p, const mapping *map) {
    return pick_elements(elements_of(p, map->source), map->shape, map->steps, map->start);
}

/* Opens "t05 = t02.name(", or "t02.name_(". */
static wk_tensor *open_call(program *p, int t, const char *name, bool in_place) {
    step_open(p, chance(p, GRAD_OFF_PERCENT));
    step_may_starve(p);
    if (!in_place) {
        say(p, "t%02d = ", p->model.now.tensor_count);
    }
    say(p, "t%02d.%s%s(", t, name, in_place ? "_" : "");
    return p->actual[t];
}

static void add_view(program *p, int t, const elements *at, wk_tensor *result, bool one_of_several) {
    p->actual[model_view(&p->model, t, at, one_of_several)] = result;
}

static void close_view(program *p, const mapping *map, wk_tensor *result, bool in_place) {
    say(p, ")");
    step_called(p);
    elements at = elements_under(p, map);
    if (in_place) {
        model_reshape_in_place(&p->model, map->source, &at);
    } else {
        add_view(p, map->source, &at, result, false);
    }
    step_close(p);
}

static bool draw_in_place(program *p, int t) {
    bool in_place = chance(p, 25);
    if (in_place && family_of(&p->model, t)->leaf && !is_view(&p->model, t)) {
        note_torch_fault(p, "a leaf changes shape");
    }
    return in_place;
}

static void do_squeeze(program *p, mapping map, int dim) {
    bool in_place = draw_in_place(p, map.source);
    if (map.shape.v[dim] == 1) {
        remove_dim(&map, dim);
    }
    wk_tensor *t = open_call(p, map.source, "squeeze", in_place);
    say(p, "%d", dim);
    close_view(p, &map, (in_place ? wk_squeeze_ : wk_squeeze)(t, dim), in_place);
}

static void do_unsqueeze(program *p, mapping map, int dim) {
    bool in_place = draw_in_place(p, map.source);
    dim = draw(p, map.shape.n + 1);
    insert_dim(&map, dim, 1, 0);
    if (fits(map.shape)) {
        wk_tensor *t = open_call(p, map.source, "unsqueeze", in_place);
        say(p, "%d", dim);
        close_view(p, &map, (in_place ? wk_unsqueeze_ : wk_unsqueeze)(t, dim), in_place);
    }
}

static int another_dim(program *p, int rank, int dim) {
    return rank > 1 ? (dim + 1 + draw(p, rank - 1)) % rank : dim;
}

static void swap(wk_ints *ints, int a, int b) {
    int64_t kept = ints->v[a];
    ints->v[a] = ints->v[b];
    ints->v[b] = kept;
}

static void do_transpose(program *p, mapping map, int dim) {
    bool in_place = draw_in_place(p, map.source);
    int other = another_dim(p, map.shape.n, dim);
    swap(&map.shape, dim, other);
    swap(&map.steps, dim, other);
    wk_tensor *t = open_call(p, map.source, "transpose", in_place);
    say(p, "%d, %d", dim, other);
    close_view(p, &map, (in_place ? wk_transpose_ : wk_transpose)(t, dim, other), in_place);
}

static void do_permute(program *p, mapping map, int dim) {
    wk_ints order = {map.shape.n, {0, 1, 2, 3, 4}};
    for (dim = 1; dim < order.n; dim++) {
        int other = draw(p, dim + 1);
        swap(&order, dim, other);
        swap(&map.shape, dim, other);
        swap(&map.steps, dim, other);
    }
    wk_tensor *t = open_call(p, map.source, "permute", false);
    say_ints(p, order);
    close_view(p, &map, wk_permute(t, order), false);
}

static void do_slice(program *p, mapping map, int dim) {
    int size = (int)map.shape.v[dim];
    int start = draw(p, size + (size == 0));
    int stop = size == 0 || chance(p, 3) ? start : size - draw(p, size - start);
    int step = 1 + chance(p, 30);
    narrow(&map, dim, start, (stop - start + step - 1) / step);
    map.steps.v[dim] *= step;
    step_open(p, chance(p, GRAD_OFF_PERCENT));
    say(p, "t%02d = slice(t%02d, %d, %d, %d, %d", p->model.now.tensor_count, map.source, dim, start, stop, step);
    close_view(p, &map, wk_slice(p->actual[map.source], dim, start, stop, step), false);
}

static void do_select(program *p, mapping map, int dim) {
    if (map.shape.v[dim] > 0) {
        int index = draw(p, (int)map.shape.v[dim]);
        narrow(&map, dim, index, 1);
        remove_dim(&map, dim);
        wk_tensor *t = open_call(p, map.source, "select", false);
        say(p, "%d, %d", dim, index);
        close_view(p, &map, wk_select(t, dim, index), false);
    }
}

static void do_expand(program *p, mapping map, int dim) {
    if (map.shape.n > 0 && map.shape.v[dim] == 1) {
        remove_dim(&map, dim);
    } else {
        dim = 0;
    }
    insert_dim(&map, dim, 1 + draw(p, 3), 0);
    if (fits(map.shape)) {
        wk_tensor *t = open_call(p, map.source, "expand", false);
        say_ints(p, map.shape);
        close_view(p, &map, wk_expand(t, map.shape), false);
    }
}

static void do_unfold(program *p, mapping map, int dim) {
    int length = (int)map.shape.v[dim];
    int size = length ? 1 + draw(p, length) : 0;
    int step = 1 + draw(p, 3);
    insert_dim(&map, map.shape.n, size, map.steps.v[dim]);
    map.shape.v[dim] = (length - size) / step + 1;
    map.steps.v[dim] *= step;
    if (fits(map.shape)) {
        wk_tensor *t = open_call(p, map.source, "unfold", false);
        say(p, "%d, %d, %d", dim, size, step);
        close_view(p, &map, wk_unfold(t, dim, size, step), false);
    }
}

static void do_diagonal(program *p, mapping map, int row) {
    int column = another_dim(p, map.shape.n, row);
    int offset = draw(p, 3) - 1;
    if (column == row) {
        return;
    }
    int shifted = offset < 0 ? row : column, skipped = offset != 0;
    narrow(&map, shifted, skipped, (int)map.shape.v[shifted] - skipped);
    int64_t size = map.shape.v[row] < map.shape.v[column] ? map.shape.v[row] : map.shape.v[column];
    int64_t step = map.steps.v[row] + map.steps.v[column];
    remove_dim(&map, row > column ? row : column);
    remove_dim(&map, row > column ? column : row);
    insert_dim(&map, map.shape.n, size < 0 ? 0 : size, step);
    wk_tensor *t = open_call(p, map.source, "diagonal", false);
    say(p, "%d, %d, %d", offset, row, column);
    close_view(p, &map, wk_diagonal(t, offset, row, column), false);
}

/* A copy of t's elements under another shape. */
static void add_copy(program *p, int t, wk_ints shape, wk_tensor *result) {
    computation copy = {FRESH, .input_count = 1, .inputs = {t}, .saves = (const unsigned[]){0}};
    model_read_input(&p->model, &copy, 0);
    elements at = adopt_fresh(p, result, shape);
    model_compute(&p->model, &copy, copy.operands[0].values, &at);
}

static void close_reshape(program *p, int t, wk_ints shape, wk_tensor *result, bool may_copy) {
    say(p, ")");
    step_called(p);
    elements at = pick_elements(elements_of(p, t), shape, row_major_steps(shape), 0);
    if (may_copy && !evenly_spaced(&at)) {
        add_copy(p, t, shape, result);
    } else {
        p->model.must |= (unsigned)!evenly_spaced(&at) << REFUSED_NO_SUCH_VIEW;
        add_view(p, t, &at, result, false);
    }
    step_close(p);
}

static void do_reshape(program *p, mapping map, int dim) {
    wk_ints shape = {1 + draw(p, 3), {1, 1, 1}};
    int left = shape_count(map.shape);
    for (int factor = 2; left > 1; factor++) {
        for (; left % factor == 0; left /= factor) {
            shape.v[draw(p, shape.n)] *= factor;
        }
    }
    shape.v[dim % shape.n] *= left;
    bool may_copy = chance(p, 50);
    wk_tensor *t = open_call(p, map.source, may_copy ? "reshape" : "view", false);
    say_ints(p, shape);
    close_reshape(p, map.source, shape, (may_copy ? wk_reshape : wk_view)(t, shape), may_copy);
}

static void do_flatten(program *p, mapping map, int dim) {
    if (dim + 1 < map.shape.n) {
        map.shape.v[dim + 1] *= map.shape.v[dim];
        remove_dim(&map, dim);
        wk_tensor *t = open_call(p, map.source, "flatten", false);
        say(p, "%d, %d", dim, dim + 1);
        close_reshape(p, map.source, map.shape, wk_flatten(t, dim, dim + 1), true);
    }
}

static void do_contiguous(program *p, mapping map, int dim) {
    (void)dim;
    const elements *at = elements_of(p, map.source);
    bool already = true;
    for (int i = 0; i < at->count; i++) {
        already &= at->cells[i] == at->cells[0] + i;
    }
    if (!already) {
        wk_tensor *result = wk_contiguous(open_call(p, map.source, "contiguous", false));
        say(p, ")");
        step_called(p);
        add_copy(p, map.source, map.shape, result);
        step_close(p);
    } else if (wk_contiguous(p->actual[map.source]) != p->actual[map.source]) {
        fail(p, "t%02d.contiguous() is not itself: \"%s\"", map.source, wk_error_message());
    }
}

/* split, split_with_sizes, chunk or unbind. */
static void do_parts(program *p, mapping map, int dim) {
    int length = (int)map.shape.v[dim], kind = draw(p, 4);
    if (length == 0 || length > MAX_PARTS) {
        return;
    }
    int number = 1 + draw(p, length), count = 0;
    int size = kind == 3 ? 1 : kind == 2 ? (length + number - 1) / number : number;
    wk_ints sizes = {0};
    for (int used = 0; used < length; used += (int)sizes.v[count++]) {
        sizes.v[count] = length - used < size || (kind == 1 && count == 1) ? length - used : size;
    }
    sizes.n = count;
    step_open(p, chance(p, GRAD_OFF_PERCENT));
    for (int i = 0; i < count; i++) {
        say(p, "t%02d, ", p->model.now.tensor_count + i);
    }
    say(p, "= t%02d.%s(", map.source, (const char *[]){"split", "split_with_sizes", "chunk", "unbind"}[kind]);
    if (kind == 1) {
        say_ints(p, sizes);
    } else if (kind != 3) {
        say(p, "%d", number);
    }
    say(p, "%s%d)", kind == 3 ? "" : ", ", dim);
    wk_tensor *t = p->actual[map.source];
    wk_tensors parts = kind == 0   ? wk_split(t, number, dim)
                       : kind == 1 ? wk_split_with_sizes(t, sizes.v, (size_t)count, dim)
                       : kind == 2 ? wk_chunk(t, number, dim)
                                   : wk_unbind(t, dim);
    step_called(p);
    if (!p->refused && parts.n != (size_t)count) {
        fail(p, "%zu parts", parts.n);
    }
    for (int i = 0, start = 0; i < count; start += (int)sizes.v[i++]) {
        mapping part = map;
        narrow(&part, dim, start, (int)sizes.v[i]);
        if (kind == 3) {
            remove_dim(&part, dim);
        }
        elements at = elements_under(p, &part);
        add_view(p, map.source, &at, (size_t)i < parts.n ? parts.v[i] : NULL, true);
    }
    step_close(p);
}

int step_strided(program *p, int t, wk_ints shape) {
    const elements *source = elements_of(p, t), *base = elements_of(p, family_of(&p->model, t)->base);
    /* In a base that overlaps itself, a cell does not say which element a gradient belongs to. */
    if (source->count == 0 || shape_count(shape) == 0 || overlaps_itself(base)) {
        return NO_TENSOR;
    }
    wk_ints strides = shape;
    elements at;
    int tries = chance(p, 5) ? 1 : 24, limit = 7;
    do {
        limit -= limit > 2 && tries % 4 == 0;
        for (int d = 0; d < shape.n; d++) {
            strides.v[d] = draw(p, limit);
        }
        at = pick_elements(NULL, shape, strides, source->cells[draw(p, source->count)]);
    } while (--tries > 0 && ((cell_set(&at) & ~cell_set(base)) || (tries > 8 && overlaps_itself(&at))));
    bool outside = (cell_set(&at) & ~cell_set(base)) != 0;
    if (!outside && ((cell_set(&at) & ~cell_set(source)) || overlaps_itself(source))) {
        note_torch_fault(p, "as_strided reaches past the view that it is given");
    }
    wk_tensor *result = wk_as_strided(open_call(p, t, "as_strided", false), shape, strides, at.cells[0]);
    say_ints(p, shape);
    say(p, ", ");
    say_ints(p, strides);
    say(p, ", %d)", at.cells[0]);
    step_called(p);
    p->model.must |= (unsigned)outside << REFUSED_OUTSIDE_BASE;
    add_view(p, t, &at, result, false);
    return step_close(p) ? p->model.now.tensor_count - 1 : NO_TENSOR;
}

static void do_strided(program *p, mapping map, int dim) {
    (void)dim;
    wk_ints shape = draw_shape(p);
    shape.n -= shape_count(shape) > shape_count(map.shape);
    step_strided(p, map.source, shape);
}

void step_view(program *p) {
    static void (*const views[])(program *, mapping, int) = {
        do_unsqueeze, do_expand, do_reshape, do_strided,  do_reshape,   do_squeeze, do_transpose,
        do_transpose, do_slice,  do_slice,   do_slice,    do_select,    do_select,  do_permute,
        do_unfold,    do_parts,  do_flatten, do_diagonal, do_contiguous};
    enum { FOR_RANK_0 = 4, COUNT = sizeof views / sizeof views[0] };
    mapping map = whole(p, draw_tensor(p));
    int dim = draw(p, map.shape.n + (map.shape.n == 0));
    views[draw(p, map.shape.n ? COUNT : FOR_RANK_0)](p, map, dim);
}

static void require_grad(program *p, int t) {
    double direction[MAX_CELLS];
    draw_values(p, direction, elements_of(p, t)->count);
    model_require_grad(&p->model, t, direction);
}

int step_source(program *p, wk_ints shape, bool leaf) {
    double values[MAX_CELLS];
    draw_values(p, values, shape_count(shape));
    step_open(p, false);
    say(p, "t%02d = ", p->model.now.tensor_count);
    say_values(p, shape, values);
    say(p, "%s", leaf ? ".requires_grad_()" : "");
    wk_tensor *result = wk_requires_grad_(wk_from_array(values, shape, WK_F64, WK_CPU), leaf);
    step_called(p);
    elements at = adopt_fresh(p, result, shape);
    int t = model_constant(&p->model, &at, values);
    if (leaf) {
        require_grad(p, t);
    }
    return step_close(p) ? t : NO_TENSOR;
}

/* Detaches a tensor, or makes one that has no history require grad. */
void step_alias(program *p) {
    model *m = &p->model;
    int t = draw_tensor(p);
    if (requires_grad(m, t) || overlaps_itself(elements_of(p, t)) || chance(p, 20)) {
        wk_tensor *result = wk_detach(open_call(p, t, "detach", false));
        say(p, ")");
        step_called(p);
        p->actual[model_detach(m, t)] = result;
    } else {
        note_torch_fault(p, "a tensor in use becomes a leaf");
        wk_requires_grad_(open_call(p, t, "requires_grad", true), true);
        say(p, ")");
        step_called(p);
        require_grad(p, t);
    }
    step_close(p);
}
