#include "control/base/body.h"

#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/formats/units.h"

int body_check_members(const json_t *object, const char *known, struct error *error)
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return FAIL(error, -EINVAL, "the body must be a JSON object");
    json_object_foreach((json_t *)object, name, value) {
        if (!slice_is_among(slice_of(name), known))
            return FAIL(error, -EINVAL, "unknown member '%.60s'; there are: %s", name, known);
    }
    return 0;
}

bool body_is_name(struct slice text, const char *others)
{
    return text.size > 0 && text.size <= SANDBOX_NAME_MAX && ascii_is_alphanumeric(text.data[0]) &&
           slice_is_alphanumeric_or(text, others);
}

int body_read_name(const json_t *request, const char *key, char out[SANDBOX_NAME_MAX + 1],
                   struct error *error)
{
    const json_t *value = body_get(request, key);

    if (value && !body_is_name(json_slice(value), "._-"))
        return FAIL(error, -EINVAL,
                    "'%.70s' cannot be a %s: use up to %d letters, digits, '.', '_' and '-', "
                    "starting with a letter or digit",
                    json_text(request, key), key, SANDBOX_NAME_MAX);
    text_copy(out, SANDBOX_NAME_MAX + 1, json_slice(value));
    return 0;
}

int body_read_size(const json_t *request, const char *key, uint64_t minimum, uint64_t *size,
                   struct error *error)
{
    const json_t *value = body_get(request, key);

    if (!value)
        return 0;
    *size = json_count(request, key);
    if (json_is_string(value) && units_parse_size(json_slice(value), size, error) < 0)
        return FAIL_CONTEXT(error, -EINVAL, "%s", key);
    if (*size < minimum || *size > VM_SIZE_MAX)
        return FAIL(error, -EINVAL, "%s must be a size from %s to %s, such as 2GiB", key,
                    units_format_size(minimum).text, units_format_size(VM_SIZE_MAX).text);
    return 0;
}

int body_read_duration(const json_t *request, const char *key, uint64_t *ms, struct error *error)
{
    const json_t *value = body_get(request, key);
    const double seconds = json_number_value(value);

    if (!value)
        return 0;
    *ms = seconds > 0 && seconds < 1e9 ? (uint64_t)(seconds * 1000) : 0;
    if (json_is_string(value) && units_parse_duration(json_slice(value), ms, error) < 0)
        return FAIL_CONTEXT(error, -EINVAL, "%s", key);
    if (*ms == 0 || *ms > TIMEOUT_MAX_MS)
        return FAIL(error, -EINVAL,
                    "%s must be more than nothing and at most 30d, such as 90s or 2h", key);
    return 0;
}

int body_check_boolean(const json_t *request, const char *key, struct error *error)
{
    const json_t *value = body_get(request, key);

    if (value && !json_is_boolean(value))
        return FAIL(error, -EINVAL, "%s must be true or false", key);
    return 0;
}

int body_read_expiry(const json_t *request, uint64_t *expires_us, struct error *error)
{
    const json_t *given = json_object_get(request, "expires");
    const uint64_t now_us = clock_wall_us();
    uint64_t ms;

    if (!given || json_is_null(given))
        return 0;
    if (timestamp_parse(json_slice(given), expires_us) < 0) {
        if (units_parse_duration(json_slice(given), &ms, error) < 0)
            return FAIL(error, -EINVAL,
                        "expires takes a duration such as 1h, or a time such as 2027-01-05T10:00Z");
        *expires_us = now_us + MIN(ms, UINT64_MAX / 4000) * 1000;
    }
    return *expires_us <= now_us ? FAIL(error, -EINVAL, "the time in expires has passed") : 0;
}
