#include "lib/package/client/client.h"

enum {
    MARKER_DISTANCE_MAX = 256
};

#define DECLARE(NAME, name) extern const struct package_client name##_client;
ECOSYSTEM_LIST(DECLARE, DECLARE)

#define ADDRESS(NAME, name) &name##_client,
static const struct package_client *const clients[] = {ECOSYSTEM_LIST(ADDRESS, ADDRESS)};

const struct package_client *package_client_for(enum ecosystem ecosystem)
{
    INVARIANT(ecosystem < ECOSYSTEM_COUNT);
    return clients[ecosystem];
}

struct slice package_client_find_setting(struct slice text, const char *key,
                                         const char *other_spelling)
{
    struct slice line, name, value, found = {0};

    while (slice_next(&text, '\n', &line))
        if (slice_cut(line, '=', &name, &value) &&
            (slice_is(slice_trim(name), key) || slice_is(slice_trim(name), other_spelling)))
            found = slice_trim(value);
    if (slice_strip_prefix(&found, "\""))
        slice_strip_suffix(&found, "\"");
    return found;
}

static bool skip_to(struct slice *text, const char *wanted)
{
    const char *found = text->size ? memmem(text->data, text->size, wanted, strlen(wanted)) : NULL;

    if (found)
        *text = slice_skip(*text, (size_t)(found - text->data));
    return found != NULL;
}

void package_client_find_default(const struct client_default *place, struct slice code,
                                 struct buffer *url)
{
    for (; skip_to(&code, place->marker); code = slice_skip(code, 1)) {
        struct slice near = slice_head(code, MARKER_DISTANCE_MAX);
        if (!skip_to(&near, "https://"))
            continue;

        size_t size = strlen("https://");
        while (size < near.size &&
               slice_is_alphanumeric_or(slice_head(slice_skip(near, size), 1), ".-"))
            size++;
        if (size < near.size) {
            buffer_add(url, slice_head(near, size));
            return;
        }
    }
}
