/* The file in which ranks meet. */
#include "tests/cuda/sim/nccl/room.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/cuda/sim/memory.h"

static const char name_start[] = "/wick-nccl-";
enum { SEATS_BYTES = SIM_MAX_RANKS * sizeof(sim_seat) };

void sim_name_room(ncclUniqueId *id) {
    static int serial;
    const char *folder = getenv("TMPDIR");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    memset(id, 0, sizeof *id);
    snprintf(id->internal, sizeof id->internal, "%s%s%d-%d-%ld",
             folder && folder[0] == '/' && strlen(folder) < 80 ? folder : "/tmp", name_start, getpid(), serial++,
             now.tv_nsec);
}

ncclResult_t sim_join_room(sim_room *room, ncclUniqueId id, int ranks, int rank, int card) {
    bool is_an_id = id.internal[sizeof id.internal - 1] == '\0' && strstr(id.internal, name_start);
    int descriptor = is_an_id ? open(id.internal, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    if (descriptor < 0) {
        return ncclSystemError;
    }
    sim_seat *seats = posix_fallocate(descriptor, 0, SEATS_BYTES) != 0
                          ? MAP_FAILED
                          : mmap(NULL, SEATS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (seats == MAP_FAILED || seats[rank].joined) {
        sim_fault("rank %d cannot join, or has joined already, through %s", rank, id.internal);
    }
    seats[rank].card = card;
    seats[rank].ranks = ranks;
    seats[rank].joined = true;
    *room = (sim_room){descriptor, rank, ranks, seats, id};
    if (sim_room_state(room) != ncclInProgress) {
        unlink(id.internal);
    }
    return ncclSuccess;
}

ncclResult_t sim_room_state(const sim_room *room) {
    ncclResult_t state = ncclSuccess;
    for (int r = 0; r < room->ranks; r++) {
        if (!room->seats[r].joined) {
            return ncclInProgress;
        }
        for (int other = 0; other < r; other++) {
            if (room->seats[r].card == room->seats[other].card || room->seats[r].ranks != room->seats[other].ranks) {
                state = ncclInvalidUsage;
            }
        }
    }
    return state;
}

void sim_leave_room(sim_room *room) {
    room->seats[room->rank].closing = true;
    unlink(room->id.internal); /* it is still there if a rank never came */
    munmap(room->seats, SEATS_BYTES);
    close(room->descriptor);
    room->seats = NULL;
}

static off_t stretch_of(int rank) {
    return (off_t)(SIM_ARENA_BYTES / 2) * (rank + 1); /* no allocation is larger, and the gaps take no space */
}

void sim_send(const sim_room *room, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t moved =
            pwrite(room->descriptor, (const char *)data + done, bytes - done, stretch_of(room->rank) + (off_t)done);
        if (moved <= 0) {
            sim_fault("cannot write to %s: %s", room->id.internal, strerror(errno));
        }
        done += (size_t)moved;
    }
}

void sim_receive(const sim_room *room, int from, size_t offset, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t moved =
            pread(room->descriptor, (char *)data + done, bytes - done, stretch_of(from) + (off_t)(offset + done));
        if (moved <= 0) {
            sim_fault("cannot read from %s", room->id.internal);
        }
        done += (size_t)moved;
    }
}
