/* TensorBoard's event file, as far as scalars need it.
 *
 * The file is a row of records: a length in 8 bytes, its checksum, so many bytes, and their checksum. The bytes are a
 * protocol buffer, of which these fields are used:
 *
 *     Event { int64 step = 2; string file_version = 3; Summary summary = 5; }
 *     Summary { repeated Value value = 1; }
 *     Value { string tag = 1; float simple_value = 2; } */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "train/checkpoint/atomic_file.h"
#include "train/checkpoint/input.h"
#include "train/loop/log_file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

enum { CHECKSUM_BYTES = 4, HEAD_BYTES = 8 + CHECKSUM_BYTES, MOST_VARINT_BYTES = 10 };

/* A field's key is its number and how its value is encoded. */
enum { VARINT = 0, SIZED = 2, FIXED_32 = 5 };
enum {
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | SIZED,
    EVENT_SUMMARY = 5 << 3 | SIZED,
    SUMMARY_VALUE = 1 << 3 | SIZED,
    VALUE_TAG = 1 << 3 | SIZED,
    VALUE_SIMPLE_VALUE = 2 << 3 | FIXED_32
};

/* CRC-32C, rotated and offset as the format asks. */
static uint32_t checksum_of(const char *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= (unsigned char)bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78U;
        }
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

static char *put_checksum(char *bytes, size_t size) {
    return mempcpy(bytes + size, &(uint32_t){checksum_of(bytes, size)}, CHECKSUM_BYTES);
}

static bool has_checksum(const char *bytes, size_t size) {
    return memcmp(bytes + size, &(uint32_t){checksum_of(bytes, size)}, CHECKSUM_BYTES) == 0;
}

/* A key, and a number in groups of seven bits: the field's value, or its size. */
static char *put_field(char *at, int key, uint64_t number) {
    *at++ = (char)key;
    for (; number >= 0x80; number >>= 7) {
        *at++ = (char)(number | 0x80);
    }
    *at++ = (char)number;
    return at;
}

static size_t field_bytes(size_t size) {
    char field[1 + MOST_VARINT_BYTES];
    return (size_t)(put_field(field, 0, size) - field) + size;
}

static char *put_text(char *at, int key, const char *text) {
    return mempcpy(put_field(at, key, strlen(text)), text, strlen(text));
}

static size_t value_bytes(const wk_metric *value) {
    return field_bytes(strlen(value->name)) + 1 + sizeof(float);
}

/* Where an event of at most `size` bytes goes, or NULL. */
static char *begin_record(wki_log_file *self, size_t size) {
    return wki_reserve(&self->record, &self->capacity, HEAD_BYTES + size + CHECKSUM_BYTES, 1)
               ? NULL
               : self->record + HEAD_BYTES;
}

static size_t end_record(wki_log_file *self, const char *end) {
    uint64_t size = (uint64_t)(end - self->record) - HEAD_BYTES;
    memcpy(self->record, &size, sizeof size);
    return (size_t)(put_checksum(put_checksum(self->record, sizeof size), size) - self->record);
}

static size_t encode_version(wki_log_file *self) {
    static const char version[] = "brain.Event:2";
    char *at = begin_record(self, field_bytes(strlen(version)));
    return at ? end_record(self, put_text(at, EVENT_FILE_VERSION, version)) : 0;
}

static size_t encode_scalars(wki_log_file *self, int64_t step, wk_metrics values) {
    size_t summary_bytes = 0;
    for (size_t i = 0; i < values.n; i++) {
        summary_bytes += field_bytes(value_bytes(&values.v[i]));
    }
    char *at = begin_record(self, 1 + MOST_VARINT_BYTES + field_bytes(summary_bytes));
    if (!at) {
        return 0;
    }
    at = put_field(put_field(at, EVENT_STEP, (uint64_t)step), EVENT_SUMMARY, summary_bytes);
    for (size_t i = 0; i < values.n; i++) {
        at = put_text(put_field(at, SUMMARY_VALUE, value_bytes(&values.v[i])), VALUE_TAG, values.v[i].name);
        *at++ = VALUE_SIMPLE_VALUE;
        at = mempcpy(at, &(float){(float)values.v[i].value}, sizeof(float));
    }
    return end_record(self, at);
}

/* In the events written here, the step comes first or not at all. */
static uint64_t step_of(const char *event, size_t size) {
    uint64_t step = 0;
    bool more = size > 0 && event[0] == EVENT_STEP;
    for (size_t i = 1; more && i < size && i <= MOST_VARINT_BYTES; i++) {
        step |= (uint64_t)(event[i] & 0x7F) << 7 * (i - 1);
        more = event[i] & 0x80;
    }
    return step;
}

/* TensorBoard reads nothing beyond a damaged record, so that is where the file ends. */
static off_t length_to_keep(wki_log_file *self, FILE *file, off_t file_size) {
    off_t kept = 0;
    char head[HEAD_BYTES];
    while (fread(head, sizeof head, 1, file) == 1 && has_checksum(head, sizeof(uint64_t))) {
        uint64_t size = 0;
        memcpy(&size, head, sizeof size);
        char *event = size < (uint64_t)(file_size - kept) ? begin_record(self, size) : NULL;
        if (!event || fread(event, size + CHECKSUM_BYTES, 1, file) != 1 || !has_checksum(event, size) ||
            step_of(event, size) > (uint64_t)self->step) {
            break;
        }
        kept += (off_t)(HEAD_BYTES + size + CHECKSUM_BYTES);
    }
    return kept;
}

static const wki_log_format event_file = {length_to_keep, encode_version, encode_scalars};

/* Makes each folder that the path names before a slash. */
static wk_status make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash && !wk_error(); slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST) {
            wki_fail_system(errno, "make the folder", path);
        }
        *slash = '/';
    }
    return wk_error();
}

wk_tensorboard *wk_tensorboard_open(const char *folder, int64_t step) {
    bool entered = wki_enter("tensorboard_open", WKI_CALLER);
    wki_path path;
    wki_log_file *file = NULL;
    if (!folder || !*folder || step < 0) {
        wki_fail(WK_ERROR_ARGUMENT, "it needs a folder, and a step that is not negative");
    } else if (!wki_path_format(&path, "%s/events.out.tfevents.0.wick", folder) && !make_folders(path.text)) {
        file = wki_log_open(&event_file, path.text, step);
    }
    wki_leave(entered);
    return (wk_tensorboard *)file;
}

void wk_tensorboard_close(wk_tensorboard *board) {
    wki_log_close((wki_log_file *)board);
}

wk_status wk_tensorboard_write(wk_tensorboard *board, int64_t step, wk_metrics values) {
    bool entered = wki_enter("tensorboard_write", WKI_CALLER);
    wki_log_write(&event_file, (wki_log_file *)board, step, values);
    wki_leave(entered);
    return wk_error();
}

wk_status wk_tensorboard_sync(wk_tensorboard *board) {
    bool entered = wki_enter("tensorboard_sync", WKI_CALLER);
    wki_log_sync((wki_log_file *)board);
    wki_leave(entered);
    return wk_error();
}
