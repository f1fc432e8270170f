/* Listing and fetching the files of a guest's copy of the folder. Nothing that comes is trusted. */
#pragma once

#include "cli/workspace/state/session.h"
#include "lib/files/manifest.h"

typedef int record_visitor(void *context, const struct manifest_record *record,
                           struct error *error);

/* Visits each record but the last, which gives the fingerprint. They come in order, or it fails. */
MUST_CHECK int guest_files_list(const struct remote_path *remote, record_visitor *visit,
                                void *context, uint64_t *fingerprint, struct error *error);

/* The same for a manifest in any order, from a response that has begun. */
MUST_CHECK int guest_files_read_manifest(struct api_response *response, record_visitor *visit,
                                         void *context, uint64_t *fingerprint, struct error *error);

MUST_CHECK int guest_files_take_fingerprint(const struct remote_path *remote, uint64_t *fingerprint,
                                            struct error *error);

/* Whether a file or a link that has come may stay. */
typedef bool fetch_filter(struct slice path, bool is_link);

/*
 * Fetches those paths, each with a NUL after it, into a directory of the folder's state. One that
 * has gone meanwhile is missing there. Without a filter, more than was asked for may be there.
 */
MUST_CHECK int guest_files_fetch(const struct workspace_session *session,
                                 const struct buffer *paths, const char *directory,
                                 fetch_filter *filter, struct error *error);

/* For a packer's `observe`, with a struct hasher as its `observer`. */
void guest_files_hash_data(void *hasher, struct slice bytes);
