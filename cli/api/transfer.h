/* File transfers between the host, with the caller's rights, and an untrusted sandbox. */
#pragma once

#include "cli/api/client.h"
#include "lib/files/pack.h"
#include "lib/files/unpack.h"

struct remote_path {
    struct invocation *invocation;
    const char *sandbox, *path;
    const char *user; /* NULL for the sandbox's default user */
};

/* The running total of an upload, so that one over the limits fails before any file is read. */
struct transfer_size {
    uint64_t size, count;
    uint64_t size_max, count_max; /* the gateway's limits for one transfer */
};

#define TRANSFER_SIZE_UNLIMITED                                                                    \
    ((struct transfer_size){.size_max = UINT64_MAX, .count_max = UINT64_MAX})

/* Resets `size` to zero, with the limits that the gateway reports. */
MUST_CHECK int transfer_read_limits(struct invocation *invocation, struct transfer_size *size,
                                    struct error *error);
/* Adds one file to the total. Fails with -EINVAL if the total exceeds a limit. */
MUST_CHECK int transfer_measure(struct transfer_size *size, struct slice path, uint64_t file_size,
                                struct error *error);
/* transfer_measure() as a visitor, whose context is a struct transfer_size. */
file_visitor transfer_measure_file;
/* Adds a local file or tree to the total. Fails with -EINVAL if the path does not exist. */
MUST_CHECK int transfer_measure_tree(const char *local, struct transfer_size *size,
                                     struct error *error);

/*
 * Copies into the sandbox like `cp -r`. With `merges`, a directory's contents go directly into the
 * guest's path, and not into a subdirectory.
 */
MUST_CHECK int transfer_in(const char *local, bool merges, const struct remote_path *remote,
                           struct error *error);

/*
 * Calls the sandbox's /files route, and fills in the request's target. Fails with -EBUSY if the
 * sandbox's state does not allow a transfer.
 */
MUST_CHECK int transfer_call(const struct remote_path *remote, const char *format,
                             struct api_request request, struct api_response *response,
                             struct error *error);
/* Returns a tar packer that writes HTTP chunks, for use in a request's `produce` callback. */
struct tar_packer transfer_packer_to(int socket);
/* Feeds the rest of the response body to the unpacker. */
MUST_CHECK int transfer_unpack(struct api_response *response, struct unpacker *unpacker,
                               struct error *error);
/* Reads to the end of the response. The body ends cleanly only if the transfer succeeded. */
MUST_CHECK int transfer_await_end(struct api_response *response, struct error *error);

/* Returns the descriptor of a new, unlinked temporary file in $TMPDIR or /var/tmp. */
MUST_CHECK int transfer_open_scratch(struct error *error);
