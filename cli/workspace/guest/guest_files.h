/*
 * Lists and fetches the files of a guest's workspace. Everything that the guest sends is untrusted.
 */
#pragma once

#include "cli/workspace/state/session.h"
#include "lib/files/manifest.h"

typedef int record_visitor(void *context, const struct manifest_record *record,
                           struct error *error);

/*
 * Visits each record of the guest's manifest, and gives the fingerprint from the final record.
 * Fails if the records are not sorted.
 */
MUST_CHECK int guest_files_list(const struct remote_path *remote, record_visitor *visit,
                                void *context, uint64_t *fingerprint, struct error *error);

/* Like guest_files_list(), but reads an open response, and accepts the records in any order. */
MUST_CHECK int guest_files_read_manifest(struct api_response *response, record_visitor *visit,
                                         void *context, uint64_t *fingerprint, struct error *error);

/* Asks the guest for a value that changes whenever a file at or below the path changes. */
MUST_CHECK int guest_files_take_fingerprint(const struct remote_path *remote, uint64_t *fingerprint,
                                            struct error *error);

/* Whether to keep a fetched file or link. */
typedef bool fetch_filter(struct slice path, bool is_link);

/*
 * Fetches the NUL-terminated `paths` into `directory`, in the state directory. A file that the
 * guest has deleted meanwhile is simply missing. If `filter` is NULL, the directory may also get
 * files that were not requested.
 */
MUST_CHECK int guest_files_fetch(const struct workspace_session *session,
                                 const struct buffer *paths, const char *directory,
                                 fetch_filter *filter, struct error *error);

/* A packer's `observe` callback. The packer's `observer` must be a struct hasher. */
void guest_files_hash_data(void *hasher, struct slice bytes);
