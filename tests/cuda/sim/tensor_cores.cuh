/* Doubles of the instructions in cuda/tensor_cores.cuh, written from the layouts in PTX's manual. */
#ifndef WICK_TESTS_CUDA_SIM_TENSOR_CORES_CUH
#define WICK_TESTS_CUDA_SIM_TENSOR_CORES_CUH

constexpr bool HAS_TENSOR_CORES = true;

/* Element (row, column) of the 8 x 8 cell that the lanes hold in one of their words. */
SIM_UNHOOKED static inline float sim_cell_element(const sim_offer *lanes, int word, int row, int column) {
    uint32_t bits = lanes[row * 4 + column / 2].words[word] >> (column % 2 * 16) << 16;
    return __builtin_bit_cast(float, bits);
}

SIM_UNHOOKED static inline void multiply_cells(float (&sums)[2][2], const uint32_t (&a)[4], uint32_t upper_b,
                                               uint32_t lower_b) {
    const sim_offer *lanes = sim_exchange({{a[0], a[1], a[2], a[3], upper_b, lower_b}});
    int lane = threadIdx.x % SIM_WARP;
    for (int i = 0; i < 4; i++) {
        for (int k = 0; k < 16; k++) {
            sums[i / 2][i % 2] += sim_cell_element(lanes, k / 8 * 2 + i / 2, lane / 4, k % 8) *
                                  sim_cell_element(lanes, 4 + k / 8, lane % 4 * 2 + i % 2, k % 8);
        }
    }
}

SIM_UNHOOKED static inline uint32_t sim_row_element(const sim_offer *lanes, int lane, int column) {
    return lanes[lane].words[column / 2] >> (column % 2 * 16) & 0xFFFFU;
}

/* Each lane reads the row that it names, so the hooks see that. */
template <bool TRANSPOSES> static inline void load_cells(uint32_t (&cells)[4], const void *row) {
    assert(reinterpret_cast<uintptr_t>(row) % 16 == 0);
    const auto *words = static_cast<const uint32_t *>(row);
    const sim_offer *lanes = sim_exchange({{words[0], words[1], words[2], words[3]}});
    int i = threadIdx.x % SIM_WARP / 4, j = threadIdx.x % 4 * 2;
    for (int c = 0; c < 4; c++) {
        cells[c] = TRANSPOSES ? sim_row_element(lanes, 8 * c + j, i) | sim_row_element(lanes, 8 * c + j + 1, i) << 16
                              : sim_row_element(lanes, 8 * c + i, j) | sim_row_element(lanes, 8 * c + i, j + 1) << 16;
    }
}

/* A thread's copies that have started. Each spoils its destination at once, and arrives only when it is waited for. */
struct sim_copy {
    uint32_t *to;
    const uint32_t *from;
};

struct sim_copies {
    static constexpr int MOST = 16;
    int count;
    sim_copy each[MOST];
};

inline sim_copies sim_copies_of_thread[SIM_MAX_THREADS];

SIM_UNHOOKED static inline void sim_push_copy(uint32_t *to, const uint32_t *from) {
    sim_copies &own = sim_copies_of_thread[threadIdx.x];
    assert(own.count < sim_copies::MOST);
    own.each[own.count++] = {to, from};
}

SIM_UNHOOKED static inline sim_copy sim_pop_copy() {
    sim_copies &own = sim_copies_of_thread[threadIdx.x];
    return own.count > 0 ? own.each[--own.count] : sim_copy{};
}

static inline void start_copy(void *to, const void *from, bool reads) {
    assert((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 16 == 0);
    auto *words = static_cast<uint32_t *>(to);
    words[0] = words[1] = words[2] = words[3] = ~0U;
    sim_push_copy(words, reads ? static_cast<const uint32_t *>(from) : nullptr);
}

static inline void finish_copies() {
    for (sim_copy copy = sim_pop_copy(); copy.to; copy = sim_pop_copy()) {
        for (int i = 0; i < 4; i++) {
            copy.to[i] = copy.from ? copy.from[i] : 0;
        }
    }
}

#endif
