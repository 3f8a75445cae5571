/* TensorBoard's event file, read back by a decoder that shares nothing with the encoder. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/runtime/scope.h"
#include "tests/train/loop/trainer.h"

enum { MOST_TEXT = 1 << 16 };

/* CRC-32C by its definition: a division by the polynomial, with the bits of each byte and of the result reversed. */
static uint32_t crc32c(const unsigned char *bytes, size_t size) {
    uint32_t rest = UINT32_MAX;
    for (size_t i = 0; i < 8 * size; i++) {
        rest = rest << 1 ^ ((rest >> 31 ^ (bytes[i / 8] >> i % 8 & 1)) ? 0x1EDC6F41U : 0);
    }
    uint32_t reversed = 0;
    for (int bit = 0; bit < 32; bit++) {
        reversed |= (rest >> bit & 1) << (31 - bit);
    }
    return ~reversed;
}

static void assert_checksum(const unsigned char *bytes, size_t size) {
    uint32_t stored = 0;
    memcpy(&stored, bytes + size, sizeof stored);
    stored -= 0xA282EAD8U;
    ck_assert_uint_eq(stored << 15 | stored >> 17, crc32c(bytes, size));
}

static uint64_t take_number(const unsigned char **at) {
    uint64_t number = **at & 0x7F;
    return *(*at)++ & 0x80 ? number + (take_number(at) << 7) : number;
}

/* Prints a message's fields. `depth` is 0 for an event, 1 for its summary and 2 for one of that's values. */
static void print_fields(FILE *out, const unsigned char *at, const unsigned char *end, int depth) {
    while (at < end) {
        uint64_t key = take_number(&at);
        if (depth == 0 && key == 0x10) {
            fprintf(out, "%llu:", (unsigned long long)take_number(&at));
        } else if (depth == 2 && key == 0x15) {
            float value = 0;
            memcpy(&value, at, sizeof value);
            fprintf(out, "=%g", value);
            at += sizeof value;
        } else {
            uint64_t size = take_number(&at);
            if ((depth == 0 && key == 0x2A) || (depth == 1 && key == 0x0A)) {
                print_fields(out, at, at + size, depth + 1);
            } else {
                ck_assert(key == (depth == 0 ? 0x1A : 0x0A));
                fprintf(out, " %.*s", (int)size, at);
            }
            at += size;
        }
    }
    ck_assert(at == end);
}

static off_t size_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

const char *read_events(const char *path) {
    const unsigned char *at = (const unsigned char *)read_text(path);
    const unsigned char *end = at + size_of(path);
    char *text = wki_scope_alloc(MOST_TEXT, 1);
    FILE *out = fmemopen(text, MOST_TEXT, "w");
    while (at < end) {
        uint64_t size = 0;
        memcpy(&size, at, sizeof size);
        assert_checksum(at, sizeof size);
        ck_assert_uint_le(size + 16, (size_t)(end - at));
        assert_checksum(at + 12, size);
        print_fields(out, at + 12, at + 12 + size, 0);
        fputc('\n', out);
        at += size + 16;
    }
    fclose(out);
    return text;
}

#define EVENTS "logs/run 1/" EVENT_FILE
#define VERSION " brain.Event:2\n"

static void log_step(int64_t resume_at, int64_t step) {
    wk_tensorboard *board = wk_tensorboard_open("logs/run 1", resume_at);
    wk_tensorboard_write(board, step, WK_METRICS({"x", 0.5}));
    wk_tensorboard_sync(board);
    wk_tensorboard_close(board);
    assert_ok();
}

TEST(events_hold_steps_names_and_values_of_any_size) {
    ck_assert_uint_eq(crc32c((const unsigned char *)"123456789", 9), 0xE3069283U); /* the standard's check value */
    char name[200] = "";
    memset(name, 'n', sizeof name - 1);
    wk_tensorboard *board = wk_tensorboard_open("logs/run 1/", 0);
    wk_tensorboard_write(board, 1, WK_METRICS({"loss", 0.25}, {"größe", -INFINITY}, {"a/b", NAN}));
    wk_tensorboard_write(board, INT64_MAX, WK_METRICS({name, 1e300}));
    char expected[512];
    snprintf(expected, sizeof expected, VERSION "1: loss=0.25 größe=-inf a/b=nan\n9223372036854775807: %s=inf\n", name);
    ck_assert_str_eq(read_events(EVENTS), expected);
    wk_tensorboard_close(board);
}

TEST(resuming_cuts_later_events_wherever_they_end) {
    log_step(0, 300);
    off_t kept = size_of(EVENTS);
    log_step(300, 301);
    log_step(301, 302);
    const char *whole = read_text(EVENTS);
    for (off_t length = size_of(EVENTS); length >= 0; length--) {
        wk_scope scope = wk_scope_begin();
        write_text(EVENTS, whole, (size_t)length);
        wk_tensorboard_close(wk_tensorboard_open("logs/run 1", 300));
        ck_assert_str_eq(read_events(EVENTS), length >= kept ? VERSION "300: x=0.5\n" : VERSION);
        wk_scope_end(scope, NULL);
    }
    ck_assert_int_eq(truncate(EVENTS, 4096), 0); /* zeros, as a power cut leaves */
    log_step(300, 301);
    ck_assert_str_eq(read_events(EVENTS), VERSION "301: x=0.5\n");
    log_step(0, 1);
    ck_assert_str_eq(read_events(EVENTS), VERSION "1: x=0.5\n");
}

TEST(bad_events_and_folders_are_refused) {
    write_text("file", "", 0);
    ck_assert_ptr_null(wk_tensorboard_open("file/run", 0));
    assert_error(WK_ERROR_IO, "tensorboard_open()", "file/run");
    ck_assert_ptr_null(wk_tensorboard_open("", 0));
    assert_error(WK_ERROR_ARGUMENT, "folder");
    wk_tensorboard *board = wk_tensorboard_open("logs/run 1", 5);
    wk_tensorboard_write(board, 4, WK_NO_METRICS);
    assert_error(WK_ERROR_ARGUMENT, "step 4 cannot follow step 5");
    wk_tensorboard_write(board, 6, WK_METRICS({"x", 1}, {"x", 2}));
    assert_error(WK_ERROR_ARGUMENT, "value 1");
    wk_tensorboard_close(board);
    ck_assert_str_eq(read_events(EVENTS), VERSION);
}
