/* Moving files between this host, as the caller, and a sandbox, which is not trusted. */
#pragma once

#include "cli/client.h"
#include "lib/files/unpack.h"

struct remote {
    struct invocation *invocation;
    const char *sandbox, *path;
    const char *user; /* NULL for the sandbox's own */
};

/* As `cp -r` does. */
MUST_CHECK int transfer_in(const char *local, const struct remote *remote, struct error *error);
MUST_CHECK int transfer_out(const struct remote *remote, const char *local, struct error *error);

/* What is packed and not yet sent. Sending closes the archive. */
struct shipment {
    int archive;
    bool merges; /* a directory's contents go into the guest's path */
};

MUST_CHECK int transfer_pack(const char *local, bool merges, struct shipment *shipment,
                             struct error *error);
MUST_CHECK int transfer_send(struct shipment *shipment, const struct remote *remote,
                             struct error *error);

/* A call of /files. `upload` may be NULL, and is sent from its start. */
MUST_CHECK int transfer_call(const struct remote *remote, const char *method, const char *format,
                             const int *upload, struct response *response, struct error *error);
/* Feeds it the rest of the response. */
MUST_CHECK int transfer_unpack(struct response *response, struct unpacker *unpacker,
                               struct error *error);

/* An empty file with no name, on a disk. */
MUST_CHECK int transfer_open_scratch(struct error *error);
