/* What each user of libcurl sets on a handle. All return false if memory has run out. */
#pragma once

#include <curl/curl.h>

#include "lib/config/config.h"

#define EASY_UNSIGNED_BODY "UNSIGNED-PAYLOAD"

/* Takes NULL for a line that could not be made. */
bool easy_add_line(struct curl_slist **list, const char *line);
/* Passes over one with no value. */
bool easy_add_header(struct curl_slist **headers, const char *name, struct slice value);

bool easy_use_proxy(CURL *handle, const struct upstream_proxy *proxy);

/* With AWS Signature Version 4. `body_hash` is a SHA-256 in hex, or EASY_UNSIGNED_BODY. */
bool easy_sign(CURL *handle, struct curl_slist **headers, const struct bucket *bucket,
               const char *body_hash);
