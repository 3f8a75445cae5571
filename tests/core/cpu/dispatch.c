/* The choice of an instruction set, and the back end's memory. */
#include <stdlib.h>

#include "tests/core/cpu/arrays.h"

TEST_EACH(the_fastest_instruction_set_is_the_default, 2) {
    ck_assert((_i == 0 ? unsetenv("WICK_CPU_ISA") : setenv("WICK_CPU_ISA", "", 1)) == 0);
    ck_assert_pstr_eq(wk_cpu_isa(), isa_name(isa_count() - 1));
}

TEST(an_unknown_instruction_set_fails_every_op_and_lists_the_known) {
    setenv("WICK_CPU_ISA", "mmx", 1);
    ck_assert_ptr_null(wk_cpu_isa());
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_CPU_ISA", "mmx", "portable", isa_name(isa_count() - 1));
    ck_assert_ptr_null(wk_ones(WK_INTS(2), WK_F32, WK_CPU));
    assert_error(WK_ERROR_UNSUPPORTED, "WICK_CPU_ISA");
}

KERNEL_TEST(memory_is_aligned_and_survives_a_round_trip) {
    char *memory = cpu->allocate(0, 5);
    char text[5] = "";
    ck_assert_uint_eq((uintptr_t)memory % 64, 0);
    assert_runs(cpu->upload(memory, "wick", 5));
    assert_runs(cpu->download(text, memory, 5));
    assert_runs(cpu->upload(NULL, NULL, 0));
    ck_assert_str_eq(text, "wick");
    cpu->release(0, memory);
}
