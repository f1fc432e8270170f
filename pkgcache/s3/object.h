/*
 * The format of an object in the bucket: a header and then a file, so that one PUT replaces both.
 * The object's name is "cache/1/" and the SHA-256 of the store key. The 1 is this format's version,
 * so gateways with another format never see the object.
 *
 *     4 bytes     the size of the entry
 *     the entry   store_entry_pack(), which includes the key and the file's hash
 *     32 bytes    the entry's HMAC-SHA-256 under the signing key, which may be empty
 *     the file
 */
#pragma once

#include "lib/config/config.h"
#include "pkgcache/store/metadata.h"
#include "pkgcache/store/store.h"

#define S3_HEADER_MAX (KEY_MAX + METADATA_SIZE_MAX + KIB)

void s3_object_url(const struct s3_bucket *bucket, const char *key, char *url, size_t size);

void s3_object_write_header(const char *key, const struct store_entry *entry,
                            const char *signing_key, struct buffer *out);

/*
 * Takes the header off the start of `object`. The entry points into `object`. Fails with -EAGAIN if
 * the header is incomplete, and with -EBADMSG if it is malformed, wrongly signed or for another
 * key. With an empty signing key, the signature is not checked.
 */
MUST_CHECK int s3_object_read_header(struct slice *object, const char *key, const char *signing_key,
                                     struct store_entry *entry);
