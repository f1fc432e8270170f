/* Option setters shared by the users of libcurl. Each returns false if memory runs out. */
#pragma once

#include <curl/curl.h>

#include "lib/config/config.h"

#define AWS_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

/* Appends a copy of `line`. Returns false if `line` is NULL, as after a failed buffer_text(). */
bool libcurl_add_line(struct curl_slist **list, const char *line);
/* Appends "name: value", or nothing if the value is empty. */
bool libcurl_add_header(struct curl_slist **headers, const char *name, struct slice value);

bool libcurl_set_proxy(CURL *handle, const struct upstream_proxy *proxy);

/*
 * Signs the request with AWS Signature Version 4. `body_hash` is a SHA-256 in hex, or
 * AWS_UNSIGNED_PAYLOAD.
 */
bool libcurl_sign_aws(CURL *handle, struct curl_slist **headers, const struct s3_bucket *bucket,
                      const char *body_hash);

/*
 * Appends what an S3 error document says, such as ": NoSuchBucket: The bucket does not exist", to
 * the error's text. Appends nothing for any other body.
 */
void libcurl_add_s3_error(struct slice body, struct error *error);
