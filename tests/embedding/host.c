/* A host program with settings of its own, which Wick must work under and leave alone. tests/dist/links.c has MPI's. */
#include <fcntl.h>
#include <fenv.h>
#include <hdf5.h>
#include <jansson.h>
#include <locale.h>
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/embedding/process.h"
#include "tests/train/data/files.h"

enum { SAMPLES = 256, FEATURES = 100, HIDDEN = 300, CLASSES = 5 }; /* enough for threads */

/* Returns the last loss. Unless `name` is NULL, it also writes every kind of file that a run can. */
static double train(const char *name) {
    wk_scope scope = wk_scope_begin();
    wk_manual_seed(1);
    wk_tensor *inputs = wk_randn(WK_INTS(SAMPLES, FEATURES), WK_F32, WK_CPU, NULL);
    wk_tensor *targets = wk_randint(0, CLASSES, WK_INTS(SAMPLES), WK_I64, WK_CPU, NULL);
    wk_loader_options batches = WK_LOADER_DEFAULTS;
    batches.batch_size = SAMPLES / 2;
    batches.shuffle = true;
    batches.prefetch = 1;
    wk_loader *loader = wk_loader_new(wk_tensor_dataset(inputs, targets), &batches);
    wk_module *model = wk_sequential_new(WK_MODULES(wk_linear_new(FEATURES, HIDDEN, NULL),
                                                    wk_batch_norm_new(HIDDEN, NULL), wk_relu_new(NULL),
                                                    wk_dropout_new(0.1, NULL), wk_linear_new(HIDDEN, CLASSES, NULL)));
    wk_optimizer *optimizer = wk_adamw_new(wk_parameters(model), NULL);

    wk_fit_options options = WK_FIT_DEFAULTS;
    options.max_grad_norm = 1;
    options.checkpoint_path = name;
    options.resume = name != NULL;
    options.metrics_path = name ? "run.jsonl" : NULL;
    options.curves_path = name ? "run.svg" : NULL;
    options.tensorboard_path = name ? "board" : NULL;
    const wk_fit_report *report = NULL;
    for (options.epochs = 1; options.epochs <= 2; options.epochs++) {
        report = wk_fit(model, optimizer, loader, &options);
    }
    double loss = report ? report->loss : NAN;
    wk_optimizer_free(optimizer);
    wk_module_free(model);
    wk_loader_free(loader);
    wk_scope_end(scope, NULL);
    return loss;
}

/* Where a library is most tempted to speak. */
static void make_mistakes(void) {
    wk_checkpoint_read(write_bytes("cut.h5", read_file("run.h5", NULL), 500), NULL);
    assert_error(WK_ERROR_FORMAT, "cut off");
    wk_read_hdf5("run.h5", "nothing");
    assert_error(WK_ERROR_NOT_FOUND, "nothing");
    wk_checkpoint_read(WRITE_LITERAL("bad.safetensors", "\2\0\0\0\0\0\0\0{{"), NULL);
    assert_error(WK_ERROR_FORMAT, "JSON");
    wk_tensor *y = wk_exp(LEAF(1));
    wk_zero_(wk_detach(y));
    wk_backward(y);
    assert_error(WK_ERROR_VERSION, "zero_");
}

static void use_wick(void) {
    wk_set_num_threads(3);
    train("run.safetensors");
    ck_assert(unlink("run.jsonl") == 0);
    train("run.h5");
    wk_comm_free(wk_comm_new(NULL));
    assert_ok();
    make_mistakes();
    wk_shutdown();
}

static void on_signal(int number) {
    (void)number;
}

/* Makes a locale that writes 0,5 the process's. It is compiled here, since a system need have none. */
static void use_decimal_commas(void) {
    write_text("ascii", "<code_set_name> ANSI_X3.4-1968\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n");
    write_text("source", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n");
    /* Its status tells of the categories that are left out. */
    ck_assert_int_ne(system("localedef --quiet -c -f ./ascii -i ./source ./commas"), -1);
    setenv("LOCPATH", ".", 1);
    ck_assert(setlocale(LC_NUMERIC, "commas") && strcmp(localeconv()->decimal_point, ",") == 0);
}

TEST_EACH(the_process_is_left_as_it_was_found_and_nothing_is_printed, 2) {
    if (_i == 1) {
        sigset_t blocked;
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &blocked, NULL);
        signal(SIGINT, on_signal);
        signal(SIGXFSZ, on_signal);
        signal(SIGPIPE, SIG_IGN);
        umask(027);
        fesetround(FE_DOWNWARD);
        use_decimal_commas();
    }
    fflush(NULL);
    int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO), printed = creat("printed", 0600);
    ck_assert(dup2(printed, STDOUT_FILENO) >= 0 && dup2(printed, STDERR_FILENO) >= 0);
    srandom(1);
    long first_draw = random();
    srandom(1);

    char *before = describe_process();
    use_wick();
    char *after = describe_process();
    ck_assert_pstr_eq(first_change(before, after), NULL);
    free(before);
    free(after);

    fflush(NULL);
    ck_assert(dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0);
    ck_assert_str_eq(read_file("printed", NULL), "");
    ck_assert_int_eq(random(), first_draw);
    struct stat status;
    ck_assert(stat("run.h5", &status) == 0 && (status.st_mode & 0777) == (0666 & ~umask(0)));
}

TEST(numbers_are_read_and_written_with_a_point_in_any_locale) {
    double loss = train("run.h5");
    const char *metrics = read_file("run.jsonl", NULL), *curves = read_file("run.svg", NULL);
    ck_assert(unlink("run.h5") == 0 && unlink("run.jsonl") == 0);
    use_decimal_commas();
    ck_assert(train("run.h5") == loss);
    ck_assert(strcmp(read_file("run.jsonl", NULL), metrics) == 0 && strcmp(read_file("run.svg", NULL), curves) == 0);

    setenv("WICK_COMM_TIMEOUT", "0.5", 1);
    wk_comm_free(wk_comm_new(NULL));
    assert_ok();
    wk_dropout_new(1.5, NULL);
    assert_error(WK_ERROR_ARGUMENT, "1.5");

    wk_module *model = wk_sequential_new(WK_MODULES(wk_linear_new(16, 23, NULL), wk_dropout_new(0.25, NULL)));
    FILE *file = fopen("summary", "w");
    wk_module_summary(model, WK_TENSORS(wk_ones(WK_INTS(16), WK_F32, WK_CPU)), file);
    ck_assert(fclose(file) == 0 && strstr(read_file("summary", NULL), "1.5 KiB"));
    ck_assert_str_eq(wk_module_extra_repr(wk_get_submodule(model, "1")), "p=0.25, inplace=False");
    wk_module_free(model);

    file = fopen("tensor", "w");
    wk_print(F32(0.5), file);
    ck_assert(fclose(file) == 0 && strstr(read_file("tensor", NULL), "[0.5]"));
}

static bool is_trapping(void) {
    pid_t child = fork();
    if (child == 0) {
        volatile double zero = 0;
        signal(SIGFPE, _exit);
        _exit(1 / zero < 0);
    }
    int status = 0;
    return waitpid(child, &status, 0) == child && WEXITSTATUS(status) == SIGFPE;
}

static wk_tensor *note_trapping(wk_tensor *grad, void *traps) {
    *(bool *)traps = is_trapping();
    return grad;
}

TEST(floating_point_traps_are_on_in_the_hosts_code_alone) {
    double loss = train(NULL);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW); /* as gfortran's -ffpe-trap does */
    bool can_trap = is_trapping(), hook_traps = false;       /* most ARM cores cannot */
    ck_assert(train(NULL) == loss);
    use_wick();
    wk_tensor *zeros = wk_requires_grad_(wk_zeros(WK_INTS(SAMPLES, HIDDEN), WK_F32, WK_CPU), true);
    wk_register_hook(zeros, note_trapping, &hook_traps);
    wk_backward(wk_sum(wk_div(wk_log(zeros), zeros)));
    ck_assert(hook_traps == can_trap && is_trapping() == can_trap);
}

TEST_EACH(each_thread_of_the_hosts_team_can_train_and_openmps_settings_stay, 4) {
    int dynamic = _i % 2, levels = 1 + _i / 2;
    omp_set_num_threads(3);
    omp_set_dynamic(dynamic);
    omp_set_max_active_levels(levels);
    omp_set_schedule(omp_sched_guided, 7);
    wk_set_num_threads(2);
    double alone = train(NULL);
    int wrong = 0;
#pragma omp parallel for reduction(+ : wrong)
    for (int i = 0; i < 3; i++) {
        wrong += train(NULL) != alone || omp_get_max_threads() != 3;
    }
    ck_assert_int_eq(wrong, 0);

    omp_sched_t schedule;
    int chunk;
    omp_get_schedule(&schedule, &chunk);
    ck_assert(omp_get_max_threads() == 3 && omp_get_dynamic() == dynamic && omp_get_max_active_levels() == levels);
    ck_assert(schedule == omp_sched_guided && chunk == 7);
}

static herr_t count_report(hid_t stack, void *count) {
    (void)stack;
    ++*(int *)count;
    return 0;
}

TEST(the_hosts_hdf5_errors_and_open_files_are_kept) {
    int reports = 0;
    H5Eset_auto2(H5E_DEFAULT, count_report, &reports);
    hid_t file = H5Fcreate("host.h5", H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    hid_t group = H5Gcreate2(file, "mesh", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    ck_assert(group >= 0 && H5Dopen2(group, "nothing", H5P_DEFAULT) < 0);
    ssize_t errors = H5Eget_num(H5E_DEFAULT);

    use_wick();
    ck_assert(errors > 0 && reports == 1);
    ck_assert_int_eq(H5Eget_num(H5E_DEFAULT), errors);
    ck_assert_int_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 2);
    ck_assert(H5Gclose(group) >= 0 && H5Fclose(file) >= 0);
}

/* H5dont_atexit works only as the first call. */
TEST(hdf5_is_not_started_until_one_of_its_files_is_used) {
    train("run.safetensors");
    ck_assert_int_ge(H5dont_atexit(), 0);
}

static int json_blocks, json_blocks_freed;

static void *json_allocate(size_t size) {
    json_blocks++;
    return malloc(size);
}

static void json_release(void *block) {
    json_blocks_freed += block != NULL;
    free(block);
}

TEST(the_hosts_jansson_allocator_stays_and_gets_back_all_that_it_gave) {
    json_set_alloc_funcs(json_allocate, json_release);
    use_wick();
    json_malloc_t allocate;
    json_free_t release;
    json_get_alloc_funcs(&allocate, &release);
    ck_assert(allocate == json_allocate && release == json_release);
    ck_assert(json_blocks > 0 && json_blocks_freed == json_blocks);
}
