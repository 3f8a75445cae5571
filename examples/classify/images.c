/* Images: a folder with the four IDX files that MNIST and its relatives come as. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "inputs.h"

static const char DEFAULT_FOLDER[] = "/usr/share/datasets/fashion-mnist";

enum { MAX_CLASSES = 1 << 20, CLASS_NAME_SIZE = 24 };

static const char *find_file(const classify_flags *flags, const char *name) {
    const char *folder = flags->data ? flags->data : DEFAULT_FOLDER;
    char path[PATH_MAX];
    for (int gzipped = 0; gzipped < 2; gzipped++) {
        snprintf(path, sizeof path, "%s/%s%s", folder, name, gzipped ? ".gz" : "");
        if (access(path, F_OK) == 0) {
            return scope_text(path);
        }
    }
    if (!flags->data) {
        wk_error_set(WK_ERROR_NOT_FOUND,
                     "Fashion-MNIST is missing: there is no '%s'. Install the package dataset-fashion-mnist, or give "
                     "--data",
                     path);
    } else if (access(folder, F_OK) != 0) {
        wk_error_set(WK_ERROR_NOT_FOUND, "cannot open '%s': no such file or directory", folder);
    } else {
        wk_error_set(WK_ERROR_NOT_FOUND, "the file '%s' is missing from '%s', with or without .gz", name, folder);
    }
    return NULL;
}

/* Raises *classes to cover the labels. */
static wk_dataset *read_part(const char *images_path, const char *labels_path, int64_t *classes) {
    wk_dataset *dataset = wk_idx_dataset(images_path, labels_path);
    wk_tensor *labels = wk_read_idx(labels_path);
    if (!labels) {
        return NULL;
    }
    if (wk_dim(labels) != 1 || wk_numel(labels) == 0 || wk_dtype_is_floating_point(wk_dtype_of(labels)) ||
        wk_item(wk_min(labels)) < 0 || wk_item(wk_max(labels)) >= MAX_CLASSES) {
        wk_error_set(WK_ERROR_FORMAT, "'%s' is not a list of classes, which are whole numbers from 0 to %d",
                     labels_path, MAX_CLASSES - 1);
    }
    int64_t needed = wk_error() ? 0 : (int64_t)wk_item(wk_max(labels)) + 1;
    *classes = needed > *classes ? needed : *classes;
    return dataset;
}

static wk_strings number_classes(int64_t count) {
    const char **names = scope_memory((size_t)count, sizeof *names);
    char(*text)[CLASS_NAME_SIZE] = scope_memory((size_t)count, sizeof *text);
    for (int64_t i = 0; names && text && i < count; i++) {
        snprintf(text[i], sizeof text[i], "%" PRId64, i);
        names[i] = text[i];
    }
    return (wk_strings){names, wk_error() ? 0 : (size_t)count};
}

static int64_t count_pixels(wk_dataset *images) {
    wk_dataset *flat = wk_dataset_reshape(images, WK_INTS(-1));
    return flat ? wk_dataset_input_shape(flat).v[0] : 0;
}

/* One image as the model takes it: a vector, or [C, H, W]. */
static wk_ints input_shape(wk_dataset *images, const char *path, const char *model) {
    enum { MOST_CHANNELS = 4 };
    if (wk_error() || !find_model(model)->takes_images) {
        return WK_INTS(count_pixels(images));
    }
    wk_ints shape = wk_dataset_input_shape(images);
    bool has_channels_last = shape.n == 3 && shape.v[2] <= MOST_CHANNELS && shape.v[0] > MOST_CHANNELS;
    if (shape.n < 2 || shape.n > 3 || has_channels_last) {
        wk_error_set(WK_ERROR_SHAPE,
                     "%s takes images of [height, width] or [channels, height, width], but those in '%s' %s", model,
                     path, has_channels_last ? "seem to have their channels last" : "have another rank");
    }
    return shape.n == 2 ? WK_INTS(1, shape.v[0], shape.v[1]) : shape;
}

static void check_shape(wk_dataset *images, const char *path, const recipe *made) {
    wk_ints shape = input_shape(images, path, made->model);
    for (int d = 0; d < shape.n && !wk_error(); d++) {
        if (shape.v[d] != wk_size(made->mean, d)) {
            wk_error_set(WK_ERROR_SHAPE, "each image in '%s' has %" PRId64 " %s, but the training images have %" PRId64,
                         path, shape.v[d],
                         shape.n == 1 ? "values"
                         : d == 0     ? "channels"
                         : d == 1     ? "rows"
                                      : "columns",
                         wk_size(made->mean, d));
        }
    }
}

/* Statistics of bytes are rounded to the figures that papers quote for pixels scaled to 0..1, so that other programs
 * can prepare the same inputs: 0.286 and 0.353 for Fashion-MNIST. */
static double as_quoted(double statistic) {
    return fmax(round(statistic / 255 * 1000), 1) / 1000 * 255;
}

static void measure_pixels(wk_dataset *images, wk_ints shape, recipe *out) {
    wk_tensor *mean = NULL;
    wk_tensor *std = NULL;
    wk_dataset_mean_std(wk_dataset_reshape(images, WK_INTS(-1)), WK_INTS(0), &mean, &std);
    bool bytes = wk_dtype_of(wk_dataset_batch(images, 0, 1).inputs) == WK_U8;
    out->mean = wk_full(shape, bytes ? as_quoted(wk_item(mean)) : wk_item(mean), WK_F64, WK_CPU);
    out->std = wk_full(shape, bytes ? as_quoted(wk_item(std)) : wk_item(std), WK_F64, WK_CPU);
}

data_split read_training_images(const classify_flags *flags, recipe *out) {
    const char *train_images = find_file(flags, "train-images-idx3-ubyte");
    const char *train_labels = find_file(flags, "train-labels-idx1-ubyte");
    const char *test_images = find_file(flags, "t10k-images-idx3-ubyte");
    const char *test_labels = find_file(flags, "t10k-labels-idx1-ubyte");
    int64_t classes = 0;
    data_split data = {read_part(train_images, train_labels, &classes), NULL};
    data.test = read_part(test_images, test_labels, &classes);
    if (!wk_error()) {
        out->label = "label";
        out->classes = number_classes(classes);
        measure_pixels(data.train, input_shape(data.train, train_images, out->model), out);
        check_shape(data.test, test_images, out);
    }
    return data;
}

wk_dataset *read_new_images(const classify_flags *flags, const recipe *trained) {
    const char *suffix = strcasestr(basename(flags->predict), ".npy");
    wk_dataset *images = suffix ? wk_npy_dataset(flags->predict, NULL) : wk_idx_dataset(flags->predict, NULL);
    check_shape(images, flags->predict, trained);
    return images;
}
