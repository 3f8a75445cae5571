/* The transport of a build without MPI. No channel can be made, so nothing reaches the calls that take one. */
#include "dist/channel.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)

static wki_channel *refuse(void) {
    wki_fail(WK_ERROR_UNSUPPORTED, "many ranks need MPI, and this build of Wick has WICK_WITH_MPI off");
    return NULL;
}

wki_channel *wki_channel_of_world(double timeout) {
    return refuse();
}

wki_channel *wki_channel_of_host(int handle, double timeout) {
    return refuse();
}

wki_channel *wki_channel_derive(wki_channel *parent, const int *members, int size, int context) {
    return refuse();
}

int wki_channel_propose_context(wki_channel *channel) {
    return 0;
}

bool wki_mpi_is_running(void) {
    return false;
}

int wki_channel_rank(const wki_channel *channel) {
    return 0;
}

int wki_channel_size(const wki_channel *channel) {
    return 1;
}

wk_status wki_channel_failure(wki_channel *channel, const char **reason) {
    return WK_OK;
}

void wki_channel_watch(wki_channel *channel, int rank, int process_id) {
}
void wki_channel_start(wki_channel *channel, wki_job *job) {
}
void wki_channel_poll(void) {
}
void wki_channel_wait(wki_channel *channel, const wki_job *job, double timeout) {
}
void wki_channel_abort(wki_channel *channel, const char *reason) {
}
void wki_channel_close(wki_channel *channel) {
}
// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
