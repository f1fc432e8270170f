#include "proxyd/packages/redirects.h"

#include "lib/base/digest.h"
#include "lib/http/head.h"

enum {
    REDIRECTS_MAX = 1024
};

struct redirect_key {
    struct handle sandbox;
    struct digest host, path, query;
};

struct package_redirect {
    struct table_entry entry;
    struct redirect_key key;
    struct layout_match match;
};

static struct redirect_key make_key(const struct flow_info *flow, const struct authority *host,
                                    struct slice target)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER_UP_TO(HTTP_HEAD_MAX);
    struct slice query = SLICE("");

    slice_cut(target, '?', &target, &query);
    layout_normalise_path(target, &path);
    return (struct redirect_key){
        .sandbox = flow->sandbox->entry.handle,
        .host = digest_of(slice_of(authority_format(host, 0).text)),
        .path = digest_of(buffer_slice(&path)),
        .query = digest_of(query),
    };
}

/* Writes what a relative `location` takes from the URL of the request. */
static void add_base(struct buffer *url, struct slice location, const struct flow_info *flow,
                     const struct authority *host, struct slice path)
{
    if (slice_strip_prefix_nocase(&location, "http:") ||
        slice_strip_prefix_nocase(&location, "https:"))
        return;
    buffer_add_text(url, flow->inspected ? "https:" : "http:");
    if (slice_starts_with(location, "//"))
        return;
    buffer_format(url, "//%s", authority_format(host, 0).text);
    if (slice_starts_with(location, "?"))
        buffer_add(url, path);
    else if (!slice_starts_with(location, "/") && slice_cut_last(path, '/', &path, NULL))
        buffer_format(url, "%.*s/", SLICE_ARGS(path));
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
                           const struct authority *host, struct slice path, struct slice location,
                           const struct layout_match *match)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(2 * HTTP_HEAD_MAX);
    struct url url;

    slice_cut(location, '#', &location, NULL);
    if (location.size == 0)
        return;
    add_base(&text, location, flow, host, path);
    buffer_add(&text, location);
    if (url_parse(buffer_slice(&text), &url) < 0)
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
