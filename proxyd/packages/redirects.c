#include "proxyd/packages/redirects.h"

#include "lib/base/digest.h"

enum {
    REDIRECTS_MAX = 1024
};

struct redirect_key {
    struct handle sandbox;
    struct digest host, target;
};

struct package_redirect {
    struct table_entry entry;
    struct redirect_key key;
    struct layout_match match;
};

static struct redirect_key make_key(const struct flow_info *flow, const struct authority *host,
                                    struct slice target)
{
    return (struct redirect_key){
        .sandbox = flow->sandbox->entry.handle,
        .host = digest_of(slice_of(authority_format(host, 0).text)),
        .target = digest_of(target),
    };
}

/* Accepts NULL. */
static void forget(struct table *redirects, struct table_entry *entry)
{
    if (!entry)
        return;
    table_remove(redirects, entry);
    free(CONTAINER_OF(entry, struct package_redirect, entry));
}

void package_redirects_add(struct table *redirects, const struct flow_info *flow,
                           const struct authority *host, struct slice location,
                           const struct layout_match *match)
{
    struct url url = {.authority = *host};

    slice_cut(location, '#', &location, NULL);
    if (slice_starts_with(location, "/"))
        url.path = location;
    else if (url_parse(location, &url) < 0)
        return;

    struct package_redirect *redirect = malloc(sizeof(*redirect));
    if (!redirect)
        return;
    *redirect =
        (struct package_redirect){.key = make_key(flow, &url.authority, url.path), .match = *match};
    forget(redirects, table_find(redirects, SLICE_OF_OBJECT(redirect->key)));
    if (redirects->count >= REDIRECTS_MAX)
        forget(redirects, table_oldest(redirects));
    if (table_add(redirects, &redirect->entry, SLICE_OF_OBJECT(redirect->key)) < 0)
        free(redirect);
}

bool package_redirects_find(const struct table *redirects, const struct flow_info *flow,
                            const struct authority *host, struct slice target,
                            struct layout_match *match)
{
    if (redirects->count == 0)
        return false;

    const struct redirect_key key = make_key(flow, host, target);
    struct table_entry *entry = table_find(redirects, SLICE_OF_OBJECT(key));
    if (entry)
        *match = CONTAINER_OF(entry, struct package_redirect, entry)->match;
    return entry != NULL;
}
