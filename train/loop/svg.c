/* Drawing a run's curves: a panel for each metric, with its training and its validation values. */
#include <math.h>
#include <string.h>

#include "core/runtime/allocator.h"
#include "core/runtime/error.h"
#include "core/state/list.h"
#include "train/checkpoint/atomic_file.h"
#include "train/checkpoint/input.h"
#include "train/loop/axis.h"
#include "train/loop/curves.h"
#include "train/loop/words.h"

/* In pixels. A panel's plot has its corner at LEFT, TOP. */
enum { WIDTH = 500, HEIGHT = 320, LEFT = 72, TOP = 58, PLOT_WIDTH = 400, PLOT_HEIGHT = 216, COLUMNS = 2 };
enum {
    MOST_DOTS = 40,       /* more would run into each other */
    LONGEST_TITLE = 44,   /* in characters, which is what fits over a plot */
    LOGARITHMIC_RATIO = 5 /* of the highest value to the lowest, below which a logarithmic axis shows no more */
};

enum { TRAINING, VALIDATION, SIDES };
static const struct {
    const char *label, *colour; /* blue and orange stay apart for the colour-blind */
    int legend_x;
    double thickness;
} STYLES[SIDES] = {{"train", "#1f6fb8", 0, 1.3}, {"validation", "#e8710a", 130, 2}};
#define NOT_FINITE_COLOUR "#c5221f"

typedef struct {
    const char *title;
    const wki_curve *curves[SIDES]; /* either may be NULL */
    wki_axis x, y;
} panel;

static void add_title(wki_string *svg, const char *title) {
    static const char SPECIAL[] = "&<>";
    static const char *const ESCAPED[] = {"&amp;", "&lt;", "&gt;"};
    wki_string_add(svg, "<text y=\"-36\" font-size=\"15\" font-weight=\"bold\" fill=\"#202124\">");
    int characters = 0;
    for (const char *c = title; *c; c++) {
        characters += (*c & 0xC0) != 0x80;
        const char *special = strchr(SPECIAL, *c);
        if (characters > LONGEST_TITLE) {
            wki_string_add(svg, "...");
            break;
        }
        wki_string_add(svg, "%s", special ? ESCAPED[special - SPECIAL] : (const char[]){*c, '\0'});
    }
    wki_string_add(svg, "</text>\n");
}

static double x_of(const panel *self, double step) {
    return PLOT_WIDTH * wki_axis_share(&self->x, step);
}

static double middle_of(const panel *self, const wki_point *point) {
    return x_of(self, (point->first_step + point->last_step) / 2);
}

static double y_of(const panel *self, double value) {
    return PLOT_HEIGHT * (1 - wki_axis_share(&self->y, value));
}

/* The panel's means that are at most `limit`. */
typedef struct {
    double low, high;
    size_t count;
} extent;

static extent extent_of(const panel *self, double limit) {
    extent found = {INFINITY, -INFINITY, 0};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; self->curves[side] && i < self->curves[side]->count; i++) {
            const wki_point *point = &self->curves[side]->points[i];
            if (point->finite > 0 && point->mean <= limit) {
                found = (extent){fmin(found.low, point->mean), fmax(found.high, point->mean), found.count + 1};
            }
        }
    }
    return found.count ? found : (extent){0, 0, 0};
}

/* It is logarithmic where a linear one would press three quarters of the points into its lowest fifth. */
static wki_axis value_axis(const panel *self) {
    extent all = extent_of(self, INFINITY);
    bool is_pressed = 4 * extent_of(self, all.low + (all.high - all.low) / 5).count >= 3 * all.count;
    return all.low > 0 && all.high > LOGARITHMIC_RATIO * all.low && is_pressed ? wki_logarithmic_axis(all.low, all.high)
                                                                               : wki_linear_axis(all.low, all.high);
}

static wki_axis step_axis(const wk_curves *curves) {
    double first = (double)curves->step;
    for (size_t i = 0; i < curves->n; i++) {
        first = fmin(first, curves->v[i].points[0].first_step);
    }
    return wki_step_axis(first, (double)curves->step);
}

static void add_axes(wki_string *svg, const panel *self) {
    for (int i = 0; i < self->y.tick_count; i++) {
        double y = y_of(self, self->y.ticks[i].value);
        wki_string_add(svg, "<path d=\"M0 %.1fH%d\" stroke=\"#e8eaed\"/>", y, PLOT_WIDTH);
        wki_string_add(svg, "<text x=\"-7\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", y + 4, self->y.ticks[i].label);
    }
    for (int i = 0; i < self->x.tick_count; i++) {
        double x = x_of(self, self->x.ticks[i].value);
        wki_string_add(svg, "<path d=\"M%.1f 0V%d\" stroke=\"#e8eaed\"/>", x, PLOT_HEIGHT);
        wki_string_add(svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x, PLOT_HEIGHT + 17,
                       self->x.ticks[i].label);
    }
    wki_string_add(svg, "<path d=\"M0 0V%dH%d\" fill=\"none\" stroke=\"#9aa0a6\"/>\n", PLOT_HEIGHT, PLOT_WIDTH);
    wki_string_add(svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n", PLOT_WIDTH / 2,
                   PLOT_HEIGHT + 34);
    if (self->y.is_logarithmic) {
        wki_string_add(svg, "<text x=\"-7\" y=\"-12\" text-anchor=\"end\" font-style=\"italic\">log scale</text>\n");
    }
}

/* Draws points that all have a mean: the band of their ranges if they are thinned, the line, and dots if they are few.
 */
static void add_stretch(wki_string *svg, const panel *self, int side, const wki_point *points, size_t count) {
    const char *colour = STYLES[side].colour;
    if (points[0].count > 1) {
        wki_string_add(svg, "<polygon fill=\"%s\" fill-opacity=\"0.16\" points=\"", colour);
        for (size_t i = 0; i < 2 * count; i++) {
            const wki_point *point = &points[i < count ? i : 2 * count - 1 - i];
            wki_string_add(svg, "%.1f,%.1f ", middle_of(self, point), y_of(self, i < count ? point->high : point->low));
        }
        wki_string_add(svg, "\"/>\n");
    }
    wki_string_add(svg, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"%g\" points=\"", colour,
                   STYLES[side].thickness);
    for (size_t i = 0; i < count; i++) {
        wki_string_add(svg, "%.1f,%.1f ", middle_of(self, &points[i]), y_of(self, points[i].mean));
    }
    wki_string_add(svg, "\"/>\n");
    for (size_t i = 0; i < count && (count == 1 || self->curves[side]->count <= MOST_DOTS); i++) {
        wki_string_add(svg, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%g\" fill=\"%s\"/>\n", middle_of(self, &points[i]),
                       y_of(self, points[i].mean), 1.5 * STYLES[side].thickness, colour);
    }
}

static void add_cross(wki_string *svg, double x, double y) {
    wki_string_add(svg, "<path d=\"M%.1f %.1fl6 6m0-6l-6 6\" stroke=\"" NOT_FINITE_COLOUR "\" stroke-width=\"1.5\"/>\n",
                   x - 3, y - 3);
}

/* Returns whether it has values that are not finite. */
static bool add_curve(wki_string *svg, const panel *self, int side) {
    const wki_curve *curve = self->curves[side];
    bool has_crosses = false;
    for (size_t i = 0, start = 0; i <= curve->count; i++) {
        if (i == curve->count || curve->points[i].finite == 0) {
            if (i > start) {
                add_stretch(svg, self, side, curve->points + start, i - start);
            }
            start = i + 1;
        }
        if (i < curve->count && curve->points[i].finite < curve->points[i].count) {
            add_cross(svg, middle_of(self, &curve->points[i]), 0);
            has_crosses = true;
        }
    }
    return has_crosses;
}

/* A key also gives the curve's last point. */
static void add_key(wki_string *svg, const panel *self, int side) {
    const wki_point *last = &self->curves[side]->points[self->curves[side]->count - 1];
    int x = self->curves[TRAINING] ? STYLES[side].legend_x : 0;
    wki_string_add(svg, "<path d=\"M%d -16h18\" stroke=\"%s\" stroke-width=\"2.5\"/>", x, STYLES[side].colour);
    wki_string_add(svg, "<text x=\"%d\" y=\"-12\">%s", x + 24, STYLES[side].label);
    if (last->finite > 0) {
        wki_string_add(svg, " %.4g", last->mean);
    }
    wki_string_add(svg, "</text>\n");
}

static void add_panel(wki_string *svg, panel *self, size_t place) {
    self->y = value_axis(self);
    wki_string_add(svg, "<g transform=\"translate(%zu %zu)\">\n", place % COLUMNS * WIDTH + LEFT,
                   place / COLUMNS * HEIGHT + TOP);
    add_title(svg, self->title);
    add_axes(svg, self);
    bool has_crosses = false;
    for (int side = 0; side < SIDES; side++) {
        if (self->curves[side]) {
            has_crosses |= add_curve(svg, self, side);
            add_key(svg, self, side);
        }
    }
    if (has_crosses) {
        add_cross(svg, PLOT_WIDTH - 66, -16);
        wki_string_add(svg, "<text x=\"%d\" y=\"-12\">not finite</text>\n", PLOT_WIDTH - 57);
    }
    wki_string_add(svg, "</g>\n");
}

/* The results come first, in the order in which they began, and then how the run was steered. */
static size_t arrange(panel *panels, const wk_curves *curves) {
    wki_axis steps = step_axis(curves);
    size_t count = 0;
    for (size_t i = 0; i < 2 * curves->n; i++) {
        const wki_curve *curve = &curves->v[i < curves->n ? i : i - curves->n];
        int side = wki_starts_with(curve->name, WKI_VALIDATION_PREFIX) ? VALIDATION : TRAINING;
        const char *title = curve->name + (side == VALIDATION ? strlen(WKI_VALIDATION_PREFIX) : 0);
        if ((strcmp(title, "lr") == 0 || strcmp(title, "grad_norm") == 0) != (i >= curves->n)) {
            continue;
        }
        size_t place = 0;
        while (place < count && strcmp(panels[place].title, title) != 0) {
            place++;
        }
        if (place == count) {
            panels[count++] = (panel){.title = title, .x = steps};
        }
        panels[place].curves[side] = curve;
    }
    return count;
}

static void draw(wki_string *svg, const wk_curves *curves) {
    panel *panels = wk_error() ? NULL : wki_alloc_array(curves->n, sizeof *panels);
    size_t count = panels ? arrange(panels, curves) : 0;
    size_t width = count > 1 ? COLUMNS * WIDTH : WIDTH;
    size_t height = (count > 1 ? (count + COLUMNS - 1) / COLUMNS : 1) * HEIGHT;
    wki_string_add(svg,
                   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%zu\" height=\"%zu\" viewBox=\"0 0 %zu %zu\" "
                   "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"11\" fill=\"#5f6368\" "
                   "stroke-linejoin=\"round\">\n<title>Training curves</title>\n"
                   "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                   width, height, width, height);
    for (size_t i = 0; i < count; i++) {
        add_panel(svg, &panels[i], i);
    }
    if (count == 0) {
        wki_string_add(svg, "<text x=\"50%%\" y=\"50%%\" text-anchor=\"middle\">no steps yet</text>\n");
    }
    wki_string_add(svg, "</svg>\n");
    wki_free(panels);
}

static void replace_file(const char *path, const wki_string *svg) {
    wki_atomic_file *file = wk_error() ? NULL : wki_alloc(sizeof *file);
    if (!file) {
        return;
    }
    int error = wki_atomic_begin(file, path) ? 0 : wki_write_at(file->descriptor, 0, svg->text, svg->length);
    if (error) {
        wki_fail_system(error, "write", path);
    }
    if (!wk_error() && !wki_atomic_sync(file)) {
        wki_atomic_commit(file);
    }
    wki_atomic_end(file);
    wki_free(file);
}

wk_status wk_curves_write_svg(const wk_curves *curves, const char *path) {
    bool entered = wki_enter("curves_write_svg", WKI_CALLER);
    if (!curves || !path) {
        wki_fail(WK_ERROR_ARGUMENT, "the %s NULL", curves ? "path is" : "curves are");
    } else {
        wki_string svg = {0};
        draw(&svg, curves);
        replace_file(path, &svg);
        wki_free(svg.text);
    }
    wki_leave(entered);
    return wk_error();
}
