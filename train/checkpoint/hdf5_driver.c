/* The callbacks of the file driver. */
#include "train/checkpoint/hdf5_driver.h"

#include <string.h>

#include "core/runtime/allocator.h"
#include "train/checkpoint/hdf5_header.h"

struct wki_unwritten {
    struct wki_unwritten *next;
    haddr_t address;
    size_t size;
    unsigned char bytes[];
};

typedef struct {
    H5FD_t base;
    wki_hdf5_channel *channel;
    haddr_t allocated_end;
} driver_file;

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access_list, haddr_t most) {
    (void)name, (void)flags, (void)most;
    wki_hdf5_channel *const *channel = H5Pget_driver_info(access_list);
    driver_file *file = channel ? wki_alloc_zeroed(1, sizeof *file) : NULL;
    if (!file) {
        return NULL;
    }
    file->channel = *channel;
    return &file->base;
}

static herr_t close_file(H5FD_t *file) {
    wki_free(file);
    return 0;
}

/* With no features, HDF5 does not pool small blocks: values lie between checksummed headers, so a sector that was
 * zeroed whole, which Fletcher-32 cannot see, takes a header with it. */
static herr_t query_features(const H5FD_t *file, unsigned long *features) {
    (void)file;
    *features = 0;
    return 0;
}

static haddr_t get_allocated_end(const H5FD_t *file, H5FD_mem_t type) {
    (void)type;
    return ((const driver_file *)file)->allocated_end;
}

static herr_t set_allocated_end(H5FD_t *file, H5FD_mem_t type, haddr_t address) {
    (void)type;
    ((driver_file *)file)->allocated_end = address;
    return 0;
}

static haddr_t get_size(const H5FD_t *file, H5FD_mem_t type) {
    (void)type;
    return ((const driver_file *)file)->channel->size;
}

static void read_unwritten(const wki_hdf5_channel *channel, haddr_t address, size_t size, unsigned char *out) {
    for (const struct wki_unwritten *block = channel->first; block; block = block->next) {
        haddr_t begin = block->address > address ? block->address : address;
        haddr_t end = block->address + block->size < address + size ? block->address + block->size : address + size;
        if (begin < end) {
            memcpy(out + (begin - address), block->bytes + (begin - block->address), end - begin);
        }
    }
}

static herr_t read_bytes(wki_hdf5_channel *channel, haddr_t address, void *out, size_t size) {
    int error = wki_read_at(channel->descriptor, address, out, size);
    channel->error = channel->error ? channel->error : error;
    return error ? -1 : 0;
}

/* HDF5 reads a header's start, and then its rest. It gets neither unless the whole is right. */
static herr_t check_header(wki_hdf5_channel *channel, haddr_t address, const void *start, size_t count) {
    uint64_t size = wki_hdf5_header_size(start, count);
    if (size == 0) {
        return 0;
    }
    channel->header_end = 0;
    bool fits = size <= channel->size - address;
    if (fits && (wki_input_reserve(channel->input, &channel->header, size, NULL) ||
                 read_bytes(channel, address, channel->header.data, size) < 0)) {
        return -1;
    }
    if (!fits || !wki_hdf5_header_is_whole(channel->header.data, size)) {
        channel->met_bad_header = true;
        return -1;
    }
    channel->header_begin = address;
    channel->header_end = address + size;
    return 0;
}

/* HDF5 reads ahead of what it knows to be there, and expects zeros past the end. */
static herr_t read_file(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void *out) {
    (void)transfer;
    wki_hdf5_channel *channel = ((driver_file *)file)->channel;
    if (address > channel->header_begin && address + size <= channel->header_end) {
        memcpy(out, channel->header.data + (address - channel->header_begin), size);
        return 0;
    }
    uint64_t left = address < channel->size ? channel->size - address : 0;
    size_t present = left < size ? left : size;
    if (read_bytes(channel, address, out, present) < 0) {
        return -1;
    }
    memset((char *)out + present, 0, size - present);
    read_unwritten(channel, address, size, out);
    return channel->input && type == H5FD_MEM_OHDR ? check_header(channel, address, out, present) : 0;
}

static herr_t write_file(H5FD_t *file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size,
                         const void *data) {
    (void)transfer;
    wki_hdf5_channel *channel = ((driver_file *)file)->channel;
    if (!channel->error) {
        channel->error = wki_write_at(channel->descriptor, address, data, size);
    }
    if (!channel->error) {
        channel->size = address + size > channel->size ? address + size : channel->size;
        return 0;
    }
    struct wki_unwritten *block = type == H5FD_MEM_DRAW ? NULL : wki_alloc(sizeof *block + size);
    if (block) {
        *block = (struct wki_unwritten){.address = address, .size = size};
        memcpy(block->bytes, data, size);
        *(channel->last ? &channel->last->next : &channel->first) = block;
        channel->last = block;
    }
    return 0;
}

/* A reader takes a file that ends before its allocated end for one that was cut off. */
static herr_t extend_file(H5FD_t *file, hid_t transfer, hbool_t closing) {
    (void)closing;
    const driver_file *self = (const driver_file *)file;
    if (self->allocated_end <= self->channel->size) {
        return 0;
    }
    return write_file(file, H5FD_MEM_DRAW, transfer, self->allocated_end - 1, 1, "");
}

static const H5FD_class_t driver_class = {
#if H5_VERSION_GE(1, 13, 2)
    .version = H5FD_CLASS_VERSION,
    .value = 511, /* from the range that is left to private drivers */
#endif
    .name = "wick",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_STRONG, /* closing the file closes what is open in it */
    .fapl_size = sizeof(wki_hdf5_channel *),
    .open = open_file,
    .close = close_file,
    .query = query_features,
    .get_eoa = get_allocated_end,
    .set_eoa = set_allocated_end,
    .get_eof = get_size,
    .read = read_file,
    .write = write_file,
    .truncate = extend_file,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

/* The driver is registered for each file, since the host program may shut HDF5 down between two of them. */
herr_t wki_hdf5_attach(wki_hdf5_channel *channel, hid_t access_list) {
    channel->driver = H5FDregister(&driver_class);
    return channel->driver < 0 ? -1 : H5Pset_driver(access_list, channel->driver, (const void *)&channel);
}

void wki_hdf5_detach(wki_hdf5_channel *channel) {
    if (channel->driver > 0) {
        H5FDunregister(channel->driver);
    }
    while (channel->first) {
        struct wki_unwritten *next = channel->first->next;
        wki_free(channel->first);
        channel->first = next;
    }
    wki_free(channel->header.data);
    *channel = (wki_hdf5_channel){0};
}
