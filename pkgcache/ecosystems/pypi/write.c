#include "lib/formats/json.h"
#include "pkgcache/ecosystems/pypi/page.h"

struct pypi_link {
    char url[2 * URL_MAX];
};

/*
 * Returns the URL for a file. The index's own link is kept if it leads back to the cache, so that
 * lockfiles come out the same as without the gateway.
 */
static struct pypi_link link_to(const struct index_view *view, const struct catalog_item *item)
{
    char path[sizeof(struct pypi_link)];
    struct pypi_link link;
    struct buffer own = BUFFER_IN(link.url);
    struct slice name;
    struct url url;

    if (!view->is_mirror &&
        pypi_resolve(slice_of(view->location), item->url, link.url, sizeof(link.url)) &&
        url_parse(slice_of(link.url), &url) == 0 && !slice_contains(url.path, "?") &&
        url_decode(url.path, path, sizeof(path)) == 0 &&
        slice_cut_last(slice_of(path), '/', NULL, &name) && slice_equal(name, item->key) &&
        package_path_is_valid(
            registry_match(&view->registry, &url.authority, slice_of(path)).relative_path))
        return link;
    buffer_format(&own, "%s/%s/", view->base, view->transform.name);
    url_encode(&own, item->key, "");
    INVARIANT(buffer_text(&own));
    return link;
}

static void add_member(struct buffer *out, const char *key, struct slice text)
{
    if (text.size == 0)
        return;
    buffer_format(out, ",\"%s\":", key);
    buffer_add_json_string(out, text);
}

static void add_hashes(struct buffer *out, const char *key, const struct checksums *sums)
{
    const char *separator = "";

    buffer_format(out, ",\"%s\":{", key);
    for (enum checksum_kind kind = 0; kind < CHECKSUM_PLAIN_KINDS; kind++) {
        if (!(sums->kinds >> kind & 1))
            continue;
        buffer_format(out, "%s\"%s\":\"%s\"", separator, checksum_name(kind),
                      checksums_hex(sums, kind).text);
        separator = ",";
    }
    buffer_add_text(out, "}");
}

static void write_json_file(const struct index_view *view, const struct catalog_item *item,
                            struct buffer *out)
{
    const struct pypi_extra extra = pypi_extra_of(item);
    const struct pypi_link link = link_to(view, item);

    buffer_add_text(out, "{\"filename\":");
    buffer_add_json_string(out, item->key);
    add_member(out, "url", slice_of(link.url));
    add_hashes(out, "hashes", &item->package.checksums);
    add_member(out, "requires-python", extra.requires_python);
    add_member(out, "upload-time", extra.upload_time);
    add_member(out, "yanked", extra.yank_reason);
    if (extra.yank_reason.size == 0)
        buffer_format(out, ",\"yanked\":%s", extra.is_yanked ? "true" : "false");
    if (extra.metadata.kinds)
        add_hashes(out, "core-metadata", &extra.metadata);
    else if (extra.has_metadata)
        buffer_add_text(out, ",\"core-metadata\":true");
    if (item->package.size > 0) {
        buffer_add_text(out, ",\"size\":");
        buffer_add_decimal(out, item->package.size);
    }
    buffer_add_text(out, "}");
}

int pypi_render_json(struct index_view *view, struct error *error)
{
    CLEANUP(json_release) json_t *versions = json_object();
    struct index_sink *sink = &view->transform.out;
    const char *separator = "", *version;
    bool all_have_sizes = true;
    struct catalog_item item;
    json_t *ignored;

    buffer_format(&sink->text, "{\"name\":\"%s\",\"files\":[", view->transform.name);
    for (struct slice rest = keyed_records(view->catalog.bytes);
         sink_drain(sink) && view_next(view, &rest, &item); separator = ",") {
        buffer_add_text(&sink->text, separator);
        write_json_file(view, &item, &sink->text);
        all_have_sizes &= item.package.size > 0;
        if (json_object_size(versions) == VIEW_VERSIONS_MAX)
            return FAIL(error, -EFBIG, "the index lists too many versions");
        json_object_setn_new(versions, item.package.version.data, item.package.version.size,
                             json_true());
    }
    buffer_add_text(&sink->text, "],\"versions\":[");
    separator = "";
    json_object_foreach(versions, version, ignored) {
        buffer_format(&sink->text, "%s\"%s\"", separator, version);
        separator = ",";
    }
    buffer_format(&sink->text, "],\"meta\":{\"api-version\":\"1.%d\"}}\n", all_have_sizes);
    return 0;
}

static void add_attribute(struct buffer *out, const char *name, struct slice text)
{
    buffer_format(out, " %s=\"", name);
    for (; text.size > 0; text = slice_skip(text, 1)) {
        const char c = text.data[0];
        if (c == '<')
            buffer_add_text(out, "&lt;");
        else if (c == '>')
            buffer_add_text(out, "&gt;");
        else if (c == '&')
            buffer_add_text(out, "&amp;");
        else if (c == '"')
            buffer_add_text(out, "&quot;");
        else
            buffer_add(out, slice_head(text, 1));
    }
    buffer_add_text(out, "\"");
}

/* Prefers SHA-256, because lockfiles use it. */
static struct checksum_text name_hash(const struct checksums *sums)
{
    struct checksum_text text = {""};

    if (sums->kinds) {
        text = checksums_format(sums, sums->kinds & CHECKSUM_BIT(SHA256)
                                          ? CHECKSUM_SHA256
                                          : checksum_strongest(sums->kinds));
        text.text[strcspn(text.text, ":")] = '=';
    }
    return text;
}

static void write_anchor(const struct index_view *view, const struct catalog_item *item,
                         struct buffer *out)
{
    const struct pypi_extra extra = pypi_extra_of(item);
    const struct checksum_text hash = name_hash(&item->package.checksums),
                               metadata = name_hash(&extra.metadata);
    char href[sizeof(struct pypi_link) + sizeof(hash)];

    TEXT_FORMAT(href, "%s%s%s", link_to(view, item).url, hash.text[0] ? "#" : "", hash.text);
    buffer_add_text(out, "<a");
    add_attribute(out, "href", slice_of(href));
    if (extra.requires_python.size > 0)
        add_attribute(out, "data-requires-python", extra.requires_python);
    if (extra.upload_time.size > 0)
        add_attribute(out, "data-upload-time", extra.upload_time);
    if (extra.is_yanked)
        add_attribute(out, "data-yanked", extra.yank_reason);
    if (extra.has_metadata)
        add_attribute(out, "data-core-metadata",
                      slice_of(metadata.text[0] ? metadata.text : "true"));
    buffer_format(out, ">%.*s</a><br>\n", SLICE_ARGS(item->key));
}

int pypi_render_html(struct index_view *view, struct error *error)
{
    struct index_sink *sink = &view->transform.out;
    struct catalog_item item;

    (void)error;
    buffer_format(&sink->text,
                  "<!DOCTYPE html>\n<html><head><meta name=\"pypi:repository-version\" "
                  "content=\"1.0\"><title>Links for %s</title></head><body>\n",
                  view->transform.name);
    for (struct slice rest = keyed_records(view->catalog.bytes);
         sink_drain(sink) && view_next(view, &rest, &item);)
        write_anchor(view, &item, &sink->text);
    buffer_add_text(&sink->text, "</body></html>\n");
    return 0;
}
