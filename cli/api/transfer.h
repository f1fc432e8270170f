/* Moving files between this host, as the caller, and a sandbox, which is not trusted. */
#pragma once

#include "cli/api/client.h"
#include "lib/files/pack.h"
#include "lib/files/unpack.h"

struct remote_path {
    struct invocation *invocation;
    const char *sandbox, *path;
    const char *user; /* NULL for the sandbox's own */
};

/* What is to be sent, added up beforehand so that too much is refused before any of it is read. */
struct transfer_size {
    uint64_t size, count;
    uint64_t size_max, count_max; /* the gateway's, for one transfer */
};

#define TRANSFER_SIZE_UNLIMITED                                                                    \
    ((struct transfer_size){.size_max = UINT64_MAX, .count_max = UINT64_MAX})

/* Starts one at nothing. */
MUST_CHECK int transfer_read_limits(struct invocation *invocation, struct transfer_size *size,
                                    struct error *error);
/* Adds a file. Fails with -EINVAL once it is past a limit. */
MUST_CHECK int transfer_measure(struct transfer_size *size, struct slice path, uint64_t file_size,
                                struct error *error);
/* The same; its context is a struct transfer_size. */
file_visitor transfer_measure_file;
MUST_CHECK int transfer_measure_tree(const char *local, struct transfer_size *size,
                                     struct error *error);

/* As `cp -r` does. With `merges`, a directory's contents go into the guest's path. */
MUST_CHECK int transfer_in(const char *local, bool merges, const struct remote_path *remote,
                           struct error *error);

/* A call of /files. The request needs no target. */
MUST_CHECK int transfer_call(const struct remote_path *remote, const char *format,
                             struct api_request request, struct api_response *response,
                             struct error *error);
/* For a request's `produce`. */
struct packer transfer_packer_to(int socket);
/* Feeds it the rest of the response. */
MUST_CHECK int transfer_unpack(struct api_response *response, struct unpacker *unpacker,
                               struct error *error);
/* Reads on to the response's end, which comes only if the transfer has succeeded. */
MUST_CHECK int transfer_await_end(struct api_response *response, struct error *error);

/* An empty file with no name, on a disk. */
MUST_CHECK int transfer_open_scratch(struct error *error);
