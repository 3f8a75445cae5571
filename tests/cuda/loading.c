/* Finding and loading the plug-in, and what a program hears where there is no GPU. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "core/backend/plugin.h"
#include "tests/cuda/support/helpers.h"

static void assert_no_device(const char *reason) {
    ck_assert_int_eq(wk_cuda_device_count(), 0);
    ck_assert(!wk_cuda_is_available());
    assert_ok();
    ck_assert_ptr_null(wk_zeros(WK_INTS(1), WK_F32, GPU));
    assert_error(WK_ERROR_DEVICE, "zeros()", "there is no device cuda:0", reason);
    assert_values(wk_ones(WK_INTS(1), WK_F32, WK_CPU), 1);
}

TEST(a_program_on_the_cpu_never_starts_the_plugin) {
    wk_device device;
    wk_device_parse("cuda:1", &device);
    wk_set_tf32(true);
    wk_backward(wk_sum(wk_to_device(wk_prefetch(LEAF(1, 2), WK_CPU), WK_CPU)));
    wk_device_synchronize(WK_CPU);
    wk_shutdown();
    ck_assert_ptr_null(wki_plugin_in_use());
    ck_assert_int_eq(wk_cuda_device_count(), 2);
    ck_assert_ptr_nonnull(wki_plugin_in_use());
}

TEST(with_no_driver_a_gpu_is_an_error) {
    sim_get_settings()->error = 35;
    assert_no_device("no CUDA driver");
}

TEST(with_no_card_a_gpu_is_an_error) {
    sim_get_settings()->error = 100;
    assert_no_device("no CUDA device");
}

#ifdef WICK_REAL_PLUGIN
TEST(the_real_plugin_loads_and_either_works_or_says_what_is_missing) {
    setenv("WICK_CUDA_PLUGIN", WICK_REAL_PLUGIN, 1);
    if (wk_cuda_is_available()) {
        ck_assert_ptr_nonnull(wk_cuda_get_device_name(0));
    } else {
        assert_no_device(dlopen("libcuda.so.1", RTLD_LAZY) ? "no CUDA d" : "no CUDA driver");
    }
}
#endif

TEST(a_device_past_the_last_is_an_error) {
    wk_zeros(WK_INTS(1), WK_F32, WK_CUDA(2));
    assert_error(WK_ERROR_DEVICE, "no device cuda:2", "the last one is cuda:1");
    wk_to_device(F32(1), WK_CUDA(-1));
    assert_error(WK_ERROR_DEVICE, "to_device()", "no device cuda:-1");
    wk_prefetch(F32(1), WK_CUDA(2));
    assert_error(WK_ERROR_DEVICE, "prefetch()", "no device cuda:2");
    wk_device_synchronize(WK_CUDA(2));
    assert_error(WK_ERROR_DEVICE, "device_synchronize()");
    wk_memory_set_limit(WK_CUDA(2), 1);
    assert_error(WK_ERROR_DEVICE, "memory_set_limit()");
    ck_assert_ptr_null(wk_cuda_get_device_name(2));
    assert_error(WK_ERROR_DEVICE, "cuda:2");
    ck_assert_uint_gt(strlen(wk_cuda_get_device_name(1)), 0);
    ck_assert_ptr_ne(wk_cuda_stream(0), wk_cuda_stream(1));
}

TEST(the_plugin_is_never_taken_from_the_working_directory) {
    ck_assert_int_eq(symlink(WICK_SIMULATED_PLUGIN, "libwick_cuda.so"), 0);
    unsetenv("WICK_CUDA_PLUGIN");
    assert_no_device("put libwick_cuda.so in");
    setenv("WICK_CUDA_PLUGIN", "./libwick_cuda.so", 1);
    assert_no_device("must be an absolute path");
}

TEST(a_file_that_is_no_plugin_of_this_version_is_refused) {
    setenv("WICK_CUDA_PLUGIN", WICK_SOURCE_DIR "/README.md", 1);
    assert_no_device("could be loaded");
    setenv("WICK_CUDA_PLUGIN", WICK_BINARY_DIR "/lib/libwick.so", 1);
    assert_no_device("is not one");
    setenv("WICK_CUDA_PLUGIN", WICK_SIMULATED_PLUGIN, 1);
    ((wki_plugin *)wki_plugin_open())->version++;
    assert_no_device("built with another");
}

TEST(the_shared_library_finds_the_plugin_beside_itself_after_a_change_of_directory) {
    FILE *from = fopen(WICK_BINARY_DIR "/lib/libwick.so", "rb");
    FILE *to = fopen("moved.so", "wb");
    ck_assert(from && to && sendfile(fileno(to), fileno(from), NULL, INT_MAX) > 0);
    fclose(from);
    fclose(to);
    ck_assert_int_eq(symlink(WICK_SIMULATED_PLUGIN, "libwick_cuda.so"), 0);
    unsetenv("WICK_CUDA_PLUGIN");
    void *library = dlopen("./moved.so", RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(((int (*)(void))dlsym(library, "wk_cuda_device_count"))(), 2);

    setenv("WICK_CUDA_PLUGIN", WICK_SIMULATED_PLUGIN, 1);
    assert_no_device("another copy of Wick");
}

TEST(devices_have_names_that_parse) {
    const struct {
        const char *text;
        wk_device device;
    } good[] = {{"cpu", WK_CPU}, {"cuda:0", WK_CUDA(0)}, {"cuda:63", WK_CUDA(63)}};
    wk_device device;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        ck_assert(wk_device_parse(good[i].text, &device) == WK_OK && wk_device_equal(device, good[i].device));
        ck_assert_str_eq(wk_device_name(device), good[i].text);
    }
    ck_assert(wk_device_parse("cuda", &device) == WK_OK && wk_device_equal(device, GPU));
    const char *const bad[] = {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:64", "cpu:1", "invalid", NULL};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        wk_device_parse(bad[i], &device);
        assert_error(WK_ERROR_ARGUMENT, "device_parse()");
        ck_assert(wk_device_equal(device, GPU));
    }
    ck_assert_str_eq(wk_device_name(WK_CUDA(-1)), "invalid");
}
