/* Cumulative sums. Lines that are too few to fill the device are cut into segments: one launch adds up each segment,
 * and the next starts each from the totals of those before it. */
#include "cuda/call.cuh"

namespace {

/* A segment first reads all earlier totals, which should take no longer than its own elements do. */
constexpr int64_t MIN_SEGMENT = 512, MAX_SEGMENTS = 2048;
/* About what a multiprocessor holds. */
constexpr int64_t RESIDENT_THREADS = 2048;

enum { OUT, IN };

struct Scan {
    Vector out, in; /* the first line */
    Layout<2> starts;
    Divider lines;
    int64_t length, segment_length, segments;
    bool reverse;
};

/* WIDTH lanes share a segment: a warp where its elements are neighbours, and one thread where the lines are. Integers
 * add as uint64_t, which wraps around. */
template <typename Value, int WIDTH>
__global__ void scan(const __grid_constant__ Scan s, Value *totals, bool only_totals) {
    using Wide = std::conditional_t<std::is_same_v<Value, double>, double, int64_t>;
    int member = lane() % WIDTH;
    for (int64_t item = grid_thread() / WIDTH; item < s.segments * s.lines.size; item += grid_threads() / WIDTH) {
        int64_t segment = item;
        int64_t line = s.lines.peel(segment);
        Offsets<2> start = s.starts.at(line);
        Value carried = 0;
        for (int64_t earlier = member; earlier < segment && !only_totals; earlier += WIDTH) {
            carried += totals[earlier * s.lines.size + line];
        }
        carried = warp_reduce<WIDTH>(carried, Sum());
        int64_t end = smaller(s.length, (segment + 1) * s.segment_length);
        for (int64_t first = segment * s.segment_length; first < end; first += WIDTH) {
            bool exists = first + member < end;
            int64_t i = s.reverse ? s.length - 1 - first - member : first + member;
            Value value = exists ? load_as<Wide>(s.in.data, s.in.dtype, start[IN] + i * s.in.stride) : 0;
            Value total = warp_scan<WIDTH>(value);
            if (exists && !only_totals) {
                store_as(s.out.data, s.out.dtype, start[OUT] + i * s.out.stride, static_cast<Wide>(carried + value));
            }
            carried += total;
        }
        if (only_totals && member == 0) {
            totals[item] = carried;
        }
    }
}

template <typename Value, int WIDTH> void launch(Call &call, Scan s) {
    int64_t to_fill = divide_up(call.multiprocessors * RESIDENT_THREADS, s.lines.size * WIDTH);
    s.segment_length = larger(MIN_SEGMENT, divide_up(s.length, smaller(to_fill, MAX_SEGMENTS)));
    s.segments = divide_up(s.length, s.segment_length);
    Grid grid = call.cover(s.segments * s.lines.size * WIDTH);
    Value *totals = nullptr;
    if (s.segments > 1) {
        totals = call.allocate<Value>(s.segments * s.lines.size);
        call.launch(scan<Value, WIDTH>, grid, s, totals, true);
    }
    call.launch(scan<Value, WIDTH>, grid, s, totals, false);
}

} // namespace

wk_status wki_cuda_cumsum(const wki_array *out, const wki_array *in, int dim, bool reverse) {
    if (numel(out) == 0) {
        return WK_OK;
    }
    Call call(*out);
    Scan s = {};
    s.out = {out->data, out->strides[dim], out->dtype};
    s.in = {in->data, in->strides[dim], in->dtype};
    s.starts = layout_of(*out, ~(1U << dim), MEMORY_ORDER, *out, *in);
    s.lines = divider_of(s.starts.count);
    s.length = in->sizes[dim];
    s.reverse = reverse;
    bool by_warps = s.length >= WARP / 2 && (s.in.stride <= 1 || s.starts.count < WARP);
    if (in->dtype == WK_F32 || in->dtype == WK_F64 || in->dtype == WK_BF16) {
        (by_warps ? launch<double, WARP> : launch<double, 1>)(call, s);
    } else {
        (by_warps ? launch<uint64_t, WARP> : launch<uint64_t, 1>)(call, s);
    }
    return call.status;
}
