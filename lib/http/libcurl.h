/* Option setters shared by the users of libcurl. Each returns false if memory runs out. */
#pragma once

#include <curl/curl.h>

#include "lib/config/config.h"

#define EASY_UNSIGNED_BODY "UNSIGNED-PAYLOAD"

/* Appends a copy of `line`. Returns false if `line` is NULL, as after a failed buffer_text(). */
bool easy_add_line(struct curl_slist **list, const char *line);
/* Appends "name: value", or nothing if the value is empty. */
bool easy_add_header(struct curl_slist **headers, const char *name, struct slice value);

bool easy_use_proxy(CURL *handle, const struct upstream_proxy *proxy);

/*
 * Signs the request with AWS Signature Version 4. `body_hash` is a SHA-256 in hex, or
 * EASY_UNSIGNED_BODY.
 */
bool easy_sign(CURL *handle, struct curl_slist **headers, const struct bucket *bucket,
               const char *body_hash);
