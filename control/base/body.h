/* Reading and validating the members of a JSON request body. Every failure is -EINVAL. */
#pragma once

#include "lib/audit/record.h"
#include "lib/base/error.h"
#include "lib/formats/json.h"

/* Returns the member, or NULL if the member is missing or null. */
static inline json_t *body_get(const json_t *request, const char *key)
{
    json_t *value = json_object_get(request, key);
    return json_is_null(value) ? NULL : value;
}

/* Fails unless `object` is an object whose keys are all among the space-separated `known`. */
MUST_CHECK int body_check_members(const json_t *object, const char *known, struct error *error);

/* Whether `text` is a valid name: alphanumeric, with any of `others` after the first character. */
bool body_is_name(struct slice text, const char *others);

/* Reads the name of a sandbox, tenant, snapshot or volume. A missing member gives "". */
MUST_CHECK int body_read_name(const json_t *request, const char *key,
                              char out[SANDBOX_NAME_MAX + 1], struct error *error);

/* Reads bytes, or text such as "512MiB". A missing member leaves `size` unchanged. */
MUST_CHECK int body_read_size(const json_t *request, const char *key, uint64_t minimum,
                              uint64_t *size, struct error *error);

/* Reads seconds, or text such as "90m". A missing member leaves `ms` unchanged. */
MUST_CHECK int body_read_duration(const json_t *request, const char *key, uint64_t *ms,
                                  struct error *error);

/* Fails if the member is present and is not a boolean. */
MUST_CHECK int body_check_boolean(const json_t *request, const char *key, struct error *error);

/* Reads `expires`, a duration or a time. A missing member leaves `expires_us` unchanged. */
MUST_CHECK int body_read_expiry(const json_t *request, uint64_t *expires_us, struct error *error);
