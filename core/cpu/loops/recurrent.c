/* A loop over the units for each formula of a recurrent cell. */
#include "core/backend/cell_formulas.h"
#include "core/cpu/loops/vector.h"
#include "core/cpu/recurrent_loops.h"

#define CELL_LOOP(formula) \
    static void formula(void *args, int64_t begin, int64_t end, int part __attribute__((unused))) { \
        const wki_cells cells = wki_cells_of(args); \
        for (int64_t row = begin; row < end; row++) { \
            INDEPENDENT for (int64_t unit = 0; unit < cells.width; unit++) { \
                wki_##formula(cells, row, unit); \
            } \
        } \
    }

CELL_LOOP(lstm_step)
CELL_LOOP(lstm_step_backward)
CELL_LOOP(gru_step)
CELL_LOOP(gru_step_backward)

WKI_DEFINE_LOOPS(recurrent) = {.step = {[WKI_LSTM] = lstm_step, [WKI_GRU] = gru_step},
                               .step_backward = {[WKI_LSTM] = lstm_step_backward, [WKI_GRU] = gru_step_backward}};
