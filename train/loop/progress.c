/* A progress bar on a terminal, and plain lines anywhere else. It is a courtesy, so a write that fails is no error. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wick/metrics.h>

#include "core/runtime/allocator.h"
#include "core/runtime/c_locale.h"
#include "core/runtime/clock.h"

static const double REDRAW_SECONDS = 0.1;    /* as fast as an eye follows */
static const double PLAIN_LINE_SECONDS = 30; /* so that a log shows life, without filling up */
enum { PLAIN_LINES = 10, DEFAULT_COLUMNS = 80, MIN_BAR = 8, MAX_BAR = 30 };

#define ERASE_REST_OF_LINE "\033[K"

/* Text that is cut off where it does not fit. */
typedef struct {
    char text[512];
    size_t length;
} line;

struct wk_progress {
    FILE *file;
    bool on_terminal;
    int64_t first, done, total;
    double started, updated, shown; /* in seconds */
    bool has_update, is_shown;      /* whether there was an update, and whether the file has the latest */
    int room, bar_width;            /* in columns, when last drawn */
    line label, values;
};

WK_PRINTF(2, 3) static void append(line *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    locale_t hosts = wki_use_c_locale();
    vsnprintf(to->text + to->length, sizeof to->text - to->length, format, arguments);
    uselocale(hosts);
    va_end(arguments);
    to->length += strlen(to->text + to->length);
}

static void append_duration(line *to, double seconds) {
    int64_t whole = (int64_t)fmin(seconds + 0.5, 1e15);
    if (whole >= 3600) {
        append(to, "%" PRId64 ":%02d:%02d", whole / 3600, (int)(whole / 60 % 60), (int)(whole % 60));
    } else {
        append(to, "%d:%02d", (int)(whole / 60), (int)(whole % 60));
    }
}

/* The number of `parts`, out of that many in all, that `done` steps fill. */
static int share(const wk_progress *self, int64_t done, int parts) {
    return done == self->total ? parts : (int)((double)done * parts / (double)self->total);
}

/* "  812/2345  34%  412 steps/s  ETA 0:04  loss 0.3121" */
static line figures(const wk_progress *self) {
    line result = {0};
    int digits = snprintf(NULL, 0, "%" PRId64, self->total);
    append(&result, "%*" PRId64 "/%" PRId64 " %3d%%", digits, self->done, self->total, share(self, self->done, 100));
    double elapsed = self->updated - self->started;
    double rate = elapsed > 0 ? (double)(self->done - self->first) / elapsed : 0;
    if (rate > 0) {
        if (rate >= 1) {
            append(&result, "  %.*f steps/s", rate < 100, rate);
        } else {
            append(&result, "  %.1f s/step", 1 / rate);
        }
        bool complete = self->done == self->total;
        append(&result, complete ? "  in " : "  ETA ");
        append_duration(&result, complete ? elapsed : (double)(self->total - self->done) / rate);
    }
    append(&result, "%s", self->values.text);
    return result;
}

static int columns_of(FILE *terminal) {
    struct winsize size;
    return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS;
}

static void draw_bar(wk_progress *self) {
    int room = columns_of(self->file) - 1; /* a line that wraps could not be redrawn */
    line right = figures(self);
    line whole = self->label;
    /* Until the terminal is resized the bar only shrinks, so that it holds still while the figures change length. */
    int spare = room - (int)(whole.length + right.length + strlen("[] "));
    int most = room == self->room ? self->bar_width : MAX_BAR;
    int width = spare < most ? spare : most;
    self->room = room;
    self->bar_width = width > MIN_BAR ? width : MIN_BAR;
    if (width >= MIN_BAR) {
        char bar[MAX_BAR];
        memset(bar, '.', sizeof bar);
        memset(bar, '#', (size_t)share(self, self->done, width));
        append(&whole, "[%.*s] ", width, bar);
    }
    append(&whole, "%s", right.text);
    fprintf(self->file, "\r%.*s" ERASE_REST_OF_LINE, room, whole.text);
}

static void show(wk_progress *self) {
    if (self->on_terminal) {
        draw_bar(self);
    } else {
        fprintf(self->file, "%s%s\n", self->label.text, figures(self).text);
    }
    fflush(self->file);
    self->shown = self->updated;
    self->is_shown = true;
}

wk_progress *wk_progress_new(FILE *file, int64_t done, int64_t total) {
    if (!file) {
        wk_error_set(WK_ERROR_ARGUMENT, "progress_new(): the file is NULL");
    } else if (done < 0 || done > total) {
        wk_error_set(WK_ERROR_ARGUMENT, "progress_new(): %" PRId64 " steps of %" PRId64 " cannot be done", done, total);
    }
    wk_progress *self = !file || wk_error() ? NULL : wki_alloc(sizeof *self);
    if (!self) {
        return NULL;
    }
    const char *terminal = getenv("TERM");
    double time = wki_seconds();
    *self = (wk_progress){.file = file,
                          .on_terminal = isatty(fileno(file)) && !(terminal && strcmp(terminal, "dumb") == 0),
                          .first = done,
                          .done = done,
                          .total = total,
                          .started = time,
                          .shown = time};
    return self;
}

void wk_progress_free(wk_progress *progress) {
    if (!progress) {
        return;
    }
    if (progress->has_update && !progress->is_shown) {
        show(progress);
    }
    if (progress->has_update && progress->on_terminal) {
        fputc('\n', progress->file);
        fflush(progress->file);
    }
    wki_free(progress);
}

wk_status wk_progress_update(wk_progress *progress, int64_t done, const char *label, wk_metrics values) {
    if (!progress || (values.n > 0 && !values.v)) {
        return wk_error_set(WK_ERROR_ARGUMENT, "progress_update(): the %s NULL", progress ? "values are" : "bar is");
    }
    if (wk_error() || done < progress->done || done > progress->total) {
        return wk_error_set(WK_ERROR_ARGUMENT, "progress_update(): %" PRId64 " is not in [%" PRId64 ", %" PRId64 "]",
                            done, progress->done, progress->total);
    }
    progress->label = progress->values = (line){0};
    if (label) {
        append(&progress->label, "%s  ", label);
    }
    for (size_t i = 0; i < values.n; i++) {
        append(&progress->values, "  %s %#.4g", values.v[i].name ? values.v[i].name : "", values.v[i].value);
    }
    progress->updated = wki_seconds();
    double waited = progress->updated - progress->shown;
    bool due = progress->on_terminal ? waited >= REDRAW_SECONDS || !progress->has_update || done == progress->total
                                     : waited >= PLAIN_LINE_SECONDS || share(progress, done, PLAIN_LINES) >
                                                                           share(progress, progress->done, PLAIN_LINES);
    progress->done = done;
    progress->has_update = true;
    progress->is_shown = false;
    if (due) {
        show(progress);
    }
    return WK_OK;
}

wk_status wk_progress_print(wk_progress *progress, const char *format, ...) {
    if (wk_error() || !progress || !format) {
        return wk_error_set(WK_ERROR_ARGUMENT, "progress_print(): the %s is NULL", progress ? "format" : "bar");
    }
    bool over_bar = progress->on_terminal && progress->has_update;
    if (over_bar) {
        fputs("\r" ERASE_REST_OF_LINE, progress->file);
    }
    va_list arguments;
    va_start(arguments, format);
    locale_t hosts = wki_use_c_locale();
    vfprintf(progress->file, format, arguments);
    uselocale(hosts);
    va_end(arguments);
    fputc('\n', progress->file);
    if (over_bar) {
        show(progress);
    }
    fflush(progress->file);
    return WK_OK;
}
