/* Kernels that read or write where an index says. An index out of range, which check_index has left as a fault, reads
 * zero and writes nothing. */
#include "cuda/formulas.cuh"
#include "cuda/kernels/sort.cuh"

namespace {

DEVICE bool is_within(int64_t index, int64_t bound) {
    return index >= 0 && index < bound;
}

__global__ void __launch_bounds__(BLOCK)
    find_bad_index(const int64_t *index, const __grid_constant__ Layout<1> layout, int64_t bound, Fault fault) {
    for (int64_t i = grid_thread(); i < layout.count; i += grid_threads()) {
        int64_t value = index[layout.at(i)[0]];
        if (!is_within(value, bound)) {
            fault.raise(value, i, bound);
            return;
        }
    }
}

__global__ void __launch_bounds__(BLOCK)
    find_flag(const boolean *flags, const __grid_constant__ Layout<1> layout, Fault fault) {
    for (int64_t i = grid_thread(); i < layout.count; i += grid_threads()) {
        if (flags[layout.at(i)[0]].byte) {
            fault.raise(i, i, 0);
            return;
        }
    }
}

/* The array in which an index chooses along one dimension, with that dimension's stride held apart. */
struct Table {
    int64_t strides[WK_MAX_RANK];
    wki_array first_slice;
    int64_t size = 1, stride = 0;

    /* A `dim` of -1 is none. */
    Table(const wki_array &array, int dim) : first_slice(array) {
        for (int d = 0; d < array.rank; d++) {
            strides[d] = d == dim ? 0 : array.strides[d];
        }
        first_slice.strides = strides;
        if (dim >= 0) {
            size = array.sizes[dim];
            stride = array.strides[dim];
        }
    }
    Table(const Table &) = delete;
};

enum { PLAIN, TABLE, INDEX };

/* Each element of the plain array pairs with the table's element at the same place, but for the index. */
struct Pairing {
    Layout<3> layout;
    const int64_t *index; /* NULL for none */
    int64_t size, stride;

    /* The table's offset, or -1 for an index out of range. */
    DEVICE int64_t partner(Offsets<3> at) const {
        int64_t chosen = index ? index[at[INDEX]] : 0;
        return is_within(chosen, size) ? at[TABLE] + chosen * stride : -1;
    }
};

Pairing pairing_of(const wki_array &plain, const Table &table, const wki_array &index, unsigned dims, Order order) {
    return {layout_of(plain, dims, order, plain, table.first_slice, index), static_cast<const int64_t *>(index.data),
            table.size, table.stride};
}

/* Gather */

template <typename Word>
__global__ void __launch_bounds__(BLOCK)
    gather_words(Word *out, const Word *in, const __grid_constant__ Pairing pairing) {
    for (int64_t i = grid_thread(); i < pairing.layout.count; i += grid_threads()) {
        Offsets<3> at = pairing.layout.at(i);
        int64_t from = pairing.partner(at);
        out[at[PLAIN]] = from >= 0 ? in[from] : Word{};
    }
}

/* Where an index chooses whole rows that are made of packs of `width` elements, counts in packs instead. */
bool count_in_packs(Pairing &pairing, int64_t width) {
    Layout<3> &layout = pairing.layout;
    bool fits = layout.strides[PLAIN][0] == 1 && layout.strides[TABLE][0] == 1 && layout.strides[INDEX][0] == 0 &&
                layout.dims[0].size % width == 0 && pairing.stride % width == 0;
    for (int d = 1; d < layout.rank; d++) {
        fits = fits && layout.strides[PLAIN][d] % width == 0 && layout.strides[TABLE][d] % width == 0;
    }
    if (!fits) {
        return false;
    }
    for (int d = 1; d < layout.rank; d++) {
        layout.strides[PLAIN][d] /= width;
        layout.strides[TABLE][d] /= width;
    }
    layout.dims[0] = divider_of(layout.dims[0].size / width);
    layout.count /= width;
    pairing.stride /= width;
    return true;
}

/* Scatter */

/* Adds as the CPU does, rounding to the dtype each time. */
struct Adder {
    void *out;
    const void *source;
    wk_dtype dtype;

    template <typename Value> DEVICE Value plus(Value sum, int64_t from) const {
        sum = formulas<Value>::add(sum, load_as<Value>(source, dtype, from));
        if constexpr (std::is_same_v<Value, float>) {
            sum = dtype == WK_BF16 ? convert<float>(convert<bfloat16>(sum)) : sum;
        }
        return sum;
    }
};

/* Lines along the dimension never meet, so a thread can take each. `steps` has the arrays' strides along it. */
template <typename Value>
__global__ void __launch_bounds__(BLOCK)
    add_lines(Adder adder, const __grid_constant__ Pairing lines, int64_t length, Offsets<3> steps) {
    for (int64_t line = grid_thread(); line < lines.layout.count; line += grid_threads()) {
        Offsets<3> at = lines.layout.at(line);
        for (int64_t i = 0; i < length; i++, at.v[PLAIN] += steps[PLAIN], at.v[INDEX] += steps[INDEX]) {
            int64_t to = lines.partner(at);
            if (to >= 0) {
                store_as(adder.out, adder.dtype, to, adder.plus(load_as<Value>(adder.out, adder.dtype, to), at[PLAIN]));
            }
        }
    }
}

/* An item's key is the offset that it goes to, or `nowhere`, and its value is the offset that it comes from. */
__global__ void __launch_bounds__(BLOCK)
    list_items(Keyed *items, const __grid_constant__ Pairing pairing, int64_t nowhere) {
    for (int64_t i = grid_thread(); i < pairing.layout.count; i += grid_threads()) {
        Offsets<3> at = pairing.layout.at(i);
        int64_t to = pairing.partner(at);
        items[i] = {to >= 0 ? to : nowhere, at[PLAIN]};
    }
}

/* An item is a slice of elements. The first of each run of equal keys adds the whole run, a thread for each element. */
template <typename Value>
__global__ void __launch_bounds__(BLOCK) add_runs(Adder adder, const Keyed *items, int64_t count, int64_t nowhere,
                                                  const __grid_constant__ Layout<2> slice, Divider width) {
    for (int64_t thread = grid_thread(); thread < count * width.size; thread += grid_threads()) {
        int64_t i = thread;
        Offsets<2> within = slice.at(width.peel(i));
        int64_t key = items[i].key;
        if (key == nowhere || (i > 0 && items[i - 1].key == key)) {
            continue;
        }
        Value sum = load_as<Value>(adder.out, adder.dtype, key + within[TABLE]);
        for (; i < count && items[i].key == key; i++) {
            sum = adder.plus(sum, items[i].value + within[PLAIN]);
        }
        store_as(adder.out, adder.dtype, key + within[TABLE], sum);
    }
}

/* Sorts the source by where it goes. Along `slice_dims` all go alike, so those dimensions need no sorting. */
void add_sorted(Call &call, const wki_array &out, const wki_array &source, const wki_array &index, int dim,
                unsigned slice_dims) {
    Table table(out, dim);
    Pairing pairing = pairing_of(source, table, index, ~slice_dims, ROW_MAJOR);
    Layout<2> slice = layout_of(source, slice_dims, MEMORY_ORDER, source, out);
    int64_t count = pairing.layout.count;
    int64_t nowhere = 1;
    for (int d = 0; d < out.rank; d++) {
        nowhere += (out.sizes[d] - 1) * out.strides[d];
    }
    Keyed *items = call.allocate<Keyed>(count);
    call.launch(list_items, call.cover(count), items, pairing, nowhere);
    const Keyed *sorted = sort_by_key(call, items, count, nowhere);
    dispatch_compute(out.dtype, [&](auto zero) {
        call.launch(add_runs<decltype(zero)>, call.cover(count * slice.count), Adder{out.data, source.data, out.dtype},
                    sorted, count, nowhere, slice, divider_of(slice.count));
    });
}

} // namespace

wk_status wki_cuda_check_index(const wki_array *index, int64_t bound) {
    if (numel(index) == 0) {
        return WK_OK;
    }
    Call call(*index);
    Fault fault =
        call.fault(WK_ERROR_INDEX, "index %" PRId64 " at position %" PRId64 " is out of range for size %" PRId64);
    call.launch(find_bad_index, call.cover(numel(index)), static_cast<const int64_t *>(index->data),
                layout_of(*index, ALL_DIMS, ROW_MAJOR, *index), bound, fault);
    return call.status;
}

wk_status wki_cuda_check_flags(const wki_array *flags, const char *format) {
    if (numel(flags) == 0) {
        return WK_OK;
    }
    Call call(*flags);
    call.launch(find_flag, call.cover(numel(flags)), static_cast<const boolean *>(flags->data),
                layout_of(*flags, ALL_DIMS, ROW_MAJOR, *flags), call.fault(WK_ERROR_ARGUMENT, format));
    return call.status;
}

wk_status wki_cuda_gather(const wki_array *out, const wki_array *in, const wki_array *index, int dim) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    Pairing pairing = pairing_of(*out, Table(*in, dim), *index, ALL_DIMS, MEMORY_ORDER);
    auto launch = [&](auto word) {
        using Word = decltype(word);
        call.launch(gather_words<Word>, call.cover(pairing.layout.count), static_cast<Word *>(out->data),
                    static_cast<const Word *>(in->data), pairing);
    };
    size_t size = element_size(out->dtype);
    if (is_aligned(out->data) && is_aligned(in->data) && count_in_packs(pairing, sizeof(Pack<uint32_t>) / size)) {
        launch(Pack<uint32_t>());
    } else if (size == 8) {
        launch(uint64_t());
    } else if (size == 4) {
        launch(uint32_t());
    } else if (size == 2) {
        launch(uint16_t());
    } else {
        launch(uint8_t());
    }
    return call.status;
}

wk_status wki_cuda_scatter_add(const wki_array *out, const wki_array *source, const wki_array *index, int dim) {
    constexpr int64_t SHORT_LINE = 32; /* whose additions, one after another, take less time than a sort's launches */
    if (numel(source) == 0 || numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    if (source->sizes[dim] <= SHORT_LINE) {
        Pairing lines = pairing_of(*source, Table(*out, dim), *index, ~(1U << dim), MEMORY_ORDER);
        Offsets<3> steps = {{source->strides[dim], 0, index->strides[dim]}};
        dispatch_compute(out->dtype, [&](auto zero) {
            call.launch(add_lines<decltype(zero)>, call.cover(lines.layout.count),
                        Adder{out->data, source->data, out->dtype}, lines, source->sizes[dim], steps);
        });
        return call.status;
    }
    unsigned slice_dims = 0;
    for (int d = 0; d < index->rank; d++) {
        slice_dims |= d != dim && index->strides[d] == 0 ? 1U << d : 0;
    }
    add_sorted(call, *out, *source, *index, dim, slice_dims);
    return call.status;
}

wk_status wki_cuda_accumulate(const wki_array *out, const wki_array *in) {
    if (numel(in) == 0) {
        return WK_OK;
    }
    Call call(*out);
    add_sorted(call, *out, *in, wki_array{}, -1, 0);
    return call.status;
}
