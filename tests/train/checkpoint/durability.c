/* A save that is killed, or that the disk refuses, loses nothing. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/train/checkpoint/files.h"
#include "tests/train/checkpoint/system_calls.h"

/* Each step is also the best so far, and displaces the one before it. */
static wk_status save_step(int format, int step) {
    wk_save_options options = WK_SAVE_DEFAULTS;
    options.keep_last = 1;
    options.step = step;
    options.keep_best = WK_KEEP_BEST_MAX;
    options.score = step;
    return save_sample(run_path(format, ""), step, &options);
}

static const char *step_path(int format, int step) {
    char infix[32];
    snprintf(infix, sizeof infix, ".step-%d", step);
    return run_path(format, infix);
}

static void assert_only_step(int format, int step) {
    char expected[256];
    const char *paths[] = {run_path(format, ".best"), run_path(format, ""), step_path(format, step)};
    snprintf(expected, sizeof expected, "%s %s %s ", paths[0], paths[1], paths[2]);
    ck_assert_str_eq(folder_listing("."), expected);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        ck_assert_int_eq(seed_in(paths[i]), step);
    }
}

TEST_EACH(data_reaches_the_disk_before_a_name_and_names_before_a_removal, FORMAT_COUNT) {
    save_step(_i, 1);
    faults = (fault_plan){0};
    save_step(_i, 2);
    ck_assert_str_eq(faults.log, "uwslrlrrdu");
}

/* Returns whether the child was killed. */
static bool save_in_child(int format, int step, int fatal_call) {
    pid_t child = fork();
    if (child == 0) {
        faults = (fault_plan){.calls = "wsdlru", .countdown = fatal_call};
        _exit(save_step(format, step));
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status != 0;
}

TEST_EACH(a_kill_at_every_stage_of_a_save_loses_nothing, FORMAT_COUNT) {
    int outcomes[2] = {0, 0};
    int step = 1;
    save_step(_i, step);
    for (int call = 1; save_in_child(_i, step + 1, call); call++, step += 2) {
        int newest = seed_in(run_path(_i, ""));
        int best = seed_in(run_path(_i, ".best"));
        ck_assert((newest == step || newest == step + 1) && (best == newest || best == step + 1));
        ck_assert_int_eq(seed_in(step_path(_i, newest)), newest);
        outcomes[newest - step]++;

        /* A second kill, in its first write, must not harm a name that the first one's draft was given. */
        ck_assert(save_in_child(_i, step + 2, 3));
        ck_assert_int_eq(seed_in(run_path(_i, ".best")), best);
        save_step(_i, step + 2);
        assert_only_step(_i, step + 2);
    }
    ck_assert(outcomes[0] >= 12 && outcomes[1] == 2);
    assert_only_step(_i, step + 1);
}

TEST_EACH(a_disk_that_fills_at_any_point_leaves_the_previous_checkpoint, FORMAT_COUNT) {
    save_step(_i, 1);
    int call = 1;
    for (;; call++) {
        faults = (fault_plan){.calls = "ws", .countdown = call, .error = ENOSPC, .lasts = true};
        if (save_step(_i, 2) == WK_OK) {
            break;
        }
        assert_error(WK_ERROR_IO, "cannot write", "No space left");
        assert_only_step(_i, 1);
    }
    ck_assert(!faults.has_struck && call > 6);
    faults = (fault_plan){0};
    assert_only_step(_i, 2);
}

/* With so many, HDF5 writes headers out as it goes, and reads some back. */
TEST_EACH(a_disk_that_fills_under_many_entries_is_survived, FORMAT_COUNT) {
    enum { ENTRIES = 5000 };
    wk_state *state = wk_state_new();
    wk_tensor *values = F32(1, 2);
    for (int i = 0; i < ENTRIES; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d/%d", i % 7, i);
        wk_state_add_tensor(state, NULL, name, values);
    }
    faults = (fault_plan){.calls = "w", .countdown = ENTRIES - 1, .error = EDQUOT, .lasts = true};
    wk_checkpoint_save(state, run_path(_i, ""), NULL);
    assert_error(WK_ERROR_IO, "quota");
    ck_assert_str_eq(folder_listing("."), "");
    wk_state_free(state);
}

TEST_EACH(a_limit_on_file_size_is_an_error_and_not_a_signal, FORMAT_COUNT) {
    save_step(_i, 1);
    wk_tensor *large = wk_ones(WK_INTS(1 << 20), WK_F32, WK_CPU);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = 3 << 20;
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    save_tensor(run_path(_i, ""), large);
    assert_error(WK_ERROR_IO, "File too large");
    assert_only_step(_i, 1);
}

TEST_EACH(a_failed_rename_or_folder_sync_is_reported_with_every_file_whole, FORMAT_COUNT) {
    for (int call = 1; call <= 4; call++) {
        int step = 2 * call;
        faults = (fault_plan){0};
        save_step(_i, step);
        faults = (fault_plan){.calls = "rd", .countdown = call, .error = EIO};
        save_step(_i, step + 1);
        assert_error(WK_ERROR_IO, "Input/output error");
        ck_assert_int_eq(seed_in(run_path(_i, "")), step + (call == 4));
        ck_assert_int_eq(seed_in(step_path(_i, step)), step);
        ck_assert_ptr_null(strstr(folder_listing("."), ".wick-"));
    }
}

TEST_EACH(kept_files_are_copies_where_there_are_no_hard_links, FORMAT_COUNT) {
    faults = (fault_plan){.calls = "l", .countdown = 1, .error = EPERM, .lasts = true};
    save_step(_i, 1);
    save_step(_i, 2);
    ck_assert(faults.has_struck);
    assert_only_step(_i, 2);
}

TEST_EACH(a_reader_that_holds_the_file_neither_blocks_a_save_nor_sees_it, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 1, NULL);
    wk_checkpoint *reader = wk_checkpoint_open(path, NULL);
    int held = open(path, O_RDONLY);
    ck_assert_int_eq(flock(held, LOCK_EX | LOCK_NB), 0); /* as h5py does */
    ck_assert_int_eq(seed_in(path), 1);
    save_sample(path, 2, NULL);
    ck_assert_int_eq(seed_in(path), 2);
    assert_values(wk_checkpoint_get_tensor(reader, wk_checkpoint_len(reader) - 1), 1);
    close(held);
    wk_checkpoint_close(reader);
}

TEST_EACH(a_read_that_the_disk_refuses_is_not_taken_for_damage, FORMAT_COUNT) {
    const char *path = run_path(_i, "");
    save_sample(path, 3, NULL);
    int call = 1;
    for (;; call++) {
        faults = (fault_plan){.calls = "p", .countdown = call, .error = EIO, .lasts = true};
        wk_checkpoint *file = wk_checkpoint_open(path, NULL);
        wk_checkpoint_verify(file);
        wk_checkpoint_close(file);
        if (!faults.has_struck) {
            break;
        }
        assert_error(WK_ERROR_IO, "cannot read", "Input/output error");
    }
    ck_assert_int_gt(call, 6);
}
