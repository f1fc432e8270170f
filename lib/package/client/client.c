#include "lib/package/client/client.h"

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
