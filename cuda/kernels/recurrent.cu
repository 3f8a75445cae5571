/* A recurrent layer's step, with a thread for each unit of each sample. */
#include <stdbool.h>

#include "core/backend/double_math.h"
#include "core/backend/recurrent.h"
#include "cuda/call.cuh"

namespace cell_in_float {
#define WKI_COMPUTE WKI_COMPUTE_F32
#include "core/backend/cell_formulas.h"
#include "cuda/forget_formulas.h"
#undef WICK_CORE_BACKEND_CELL_FORMULAS_H
} // namespace cell_in_float

namespace cell_in_double {
#define WKI_COMPUTE WKI_COMPUTE_F64
#include "core/backend/cell_formulas.h"
#include "cuda/forget_formulas.h"
} // namespace cell_in_double

namespace {

/* The formulas are found in the namespace of Cells. */
template <typename Cells>
__global__ void run_cells(const __grid_constant__ Cells cells, Divider width, int64_t count, wki_cell_kind kind,
                          bool is_backward) {
    for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
        int64_t sample = i;
        int64_t unit = width.peel(sample);
        if (kind == WKI_LSTM) {
            is_backward ? wki_lstm_step_backward(cells, sample, unit) : wki_lstm_step(cells, sample, unit);
        } else {
            is_backward ? wki_gru_step_backward(cells, sample, unit) : wki_gru_step(cells, sample, unit);
        }
    }
}

template <bool IS_BACKWARD> wk_status step(const wki_cell_args *args) {
    int64_t count = numel(&args->next);
    if (count == 0) {
        return WK_OK;
    }
    Call call(args->gates);
    auto launch = [&](auto cells) {
        call.launch(run_cells<decltype(cells)>, call.cover(count), cells, divider_of(cells.width), count, args->kind,
                    IS_BACKWARD);
    };
    if (args->gates.dtype == WK_F64) {
        launch(cell_in_double::wki_cells_of(args));
    } else {
        launch(cell_in_float::wki_cells_of(args));
    }
    return call.status;
}

} // namespace

const wki_recurrent_kernels wki_cuda_recurrent = {.step = step<false>, .step_backward = step<true>};
