/* Top k and sorted search.
 *
 * Top k is a merge sort whose runs keep only their best k, so for a small k each round has half the work of the one
 * before. An element finds its own place in every round, and no thread waits for another. */
#include "cuda/call.cuh"

namespace {

/* The smallest key is the best. */
struct alignas(16) Candidate {
    uint64_t key;
    int64_t position;

    DEVICE bool precedes(Candidate other) const {
        return key != other.key ? key < other.key : position < other.position;
    }
};

enum { INDICES, IN };

struct Selection {
    Vector in; /* the first line, as is `indices` */
    int64_t *indices;
    int64_t index_stride;
    Layout<2> starts;
    int64_t length, k;
    bool largest;
};

/* Every line's runs after one round. Each stands for `span` elements, and has room for `room` candidates. A line's last
 * run is the result, which goes to the indices and has no candidates. */
struct Runs {
    Candidate *candidates;
    int64_t span;
    Divider per_line, room;

    DEVICE int64_t filled(const Selection &s, int64_t run) const {
        return smaller(room.size, s.length - run * span);
    }
    DEVICE Candidate *of(int64_t line, int64_t run) const {
        return candidates + (line * per_line.size + run) * room.size;
    }
    DEVICE void put(const Selection &s, int64_t line, int64_t run, int64_t place, Candidate candidate) const {
        if (place < room.size && per_line.size == 1) {
            s.indices[s.starts.at(line)[INDICES] + place * s.index_stride] = candidate.position;
        } else if (place < room.size) {
            of(line, run)[place] = candidate;
        }
    }
};

/* Bits that rise with the value, with both zeros alike and NaN above all. */
DEVICE uint64_t ascending_key(Vector in, int64_t offset) {
    constexpr uint64_t SIGN = uint64_t(1) << 63;
    if (in.dtype == WK_I64) {
        return static_cast<const uint64_t *>(in.data)[offset] ^ SIGN;
    }
    double value = load_as<double>(in.data, in.dtype, offset);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? UINT64_MAX : value == 0 ? SIGN : bits & SIGN ? ~bits : bits | SIGN;
}

/* A warp sorts each first run: an element's place is the number of lanes that precede it. */
__global__ void sort_runs(const __grid_constant__ Selection s, const __grid_constant__ Runs runs) {
    for (int64_t item = grid_thread() / WARP; item < s.starts.count * runs.per_line.size;
         item += grid_threads() / WARP) {
        int64_t line = item;
        int64_t run = runs.per_line.peel(line);
        Candidate own = {UINT64_MAX, run * WARP + lane()};
        if (own.position < s.length) {
            own.key = ascending_key(s.in, s.starts.at(line)[IN] + own.position * s.in.stride);
            own.key = s.largest ? ~own.key : own.key;
        }
        int place = 0;
        for (int mask = 1; mask < WARP; mask++) {
            place += Candidate{shuffle_xor(own.key, mask), own.position ^ mask}.precedes(own);
        }
        if (own.position < s.length) {
            runs.put(s, line, run, place, own);
        }
    }
}

/* A candidate moves down by the number of those in the neighbouring run that precede it. */
__global__ void merge_runs(const __grid_constant__ Selection s, const __grid_constant__ Runs to,
                           const __grid_constant__ Runs from) {
    for (int64_t i = grid_thread(); i < s.starts.count * from.per_line.size * from.room.size; i += grid_threads()) {
        int64_t line = i;
        int64_t place = from.room.peel(line);
        int64_t run = from.per_line.peel(line);
        if (place >= from.filled(s, run)) {
            continue;
        }
        Candidate own = from.candidates[i];
        place += bisect(from.filled(s, run ^ 1), [&](int64_t j) { return own.precedes(from.of(line, run ^ 1)[j]); });
        to.put(s, line, run / 2, place, own);
    }
}

Runs runs_of(const Selection &s, int64_t span, Candidate *candidates) {
    return {candidates, span, divider_of(divide_up(s.length, span)), divider_of(smaller(s.k, span))};
}

struct Search {
    int64_t *out;
    const double *values, *sorted;
    Layout<3> places; /* with the start of the row in `sorted` */
    int64_t classes, step;
};

__global__ void search(const __grid_constant__ Search s) {
    for (int64_t i = grid_thread(); i < s.places.count; i += grid_threads()) {
        Offsets<3> at = s.places.at(i);
        double value = s.values[at[1]];
        s.out[at[0]] = bisect(s.classes, [&](int64_t c) { return value < s.sorted[at[2] + c * s.step]; });
    }
}

} // namespace

wk_status wki_cuda_topk(const wki_array *indices, const wki_array *in, int dim, bool largest) {
    if (numel(indices) == 0) {
        return WK_OK;
    }
    Call call(*indices);
    Selection s = {{in->data, in->strides[dim], in->dtype},
                   static_cast<int64_t *>(indices->data),
                   indices->strides[dim],
                   layout_of(*in, ~(1U << dim), MEMORY_ORDER, *indices, *in),
                   in->sizes[dim],
                   indices->sizes[dim],
                   largest};
    int64_t most = 0; /* candidates of a line, in any round */
    for (int64_t span = WARP; span < s.length; span *= 2) {
        most = larger(most, divide_up(s.length, span) * smaller(s.k, span));
    }
    Candidate *spare = most ? call.allocate<Candidate>(s.starts.count * most) : nullptr;
    Runs runs = runs_of(s, WARP, most ? call.allocate<Candidate>(s.starts.count * most) : nullptr);
    call.launch(sort_runs, call.cover(s.starts.count * runs.per_line.size * WARP), s, runs);
    while (runs.per_line.size > 1) {
        Runs merged = runs_of(s, 2 * runs.span, spare);
        call.launch(merge_runs, call.cover(s.starts.count * runs.per_line.size * runs.room.size), s, merged, runs);
        spare = runs.candidates;
        runs = merged;
    }
    return call.status;
}

wk_status wki_cuda_search_sorted(const wki_array *out, const wki_array *sorted, const wki_array *values) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    const int64_t one_column[] = {sorted->sizes[0], 1};
    wki_array rows = *sorted;
    rows.sizes = one_column;
    Search s = {static_cast<int64_t *>(out->data),
                static_cast<const double *>(values->data),
                static_cast<const double *>(sorted->data),
                layout_of(*out, ALL_DIMS, MEMORY_ORDER, *out, *values, rows),
                sorted->sizes[1],
                sorted->strides[1]};
    call.launch(search, call.cover(s.places.count), s);
    return call.status;
}
