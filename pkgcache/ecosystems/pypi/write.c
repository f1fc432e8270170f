#include "lib/formats/json.h"
#include "pkgcache/ecosystems/pypi/page.h"

/*
 * Makes an absolute link of `target`. If a guest that follows it would reach the cache, returns the
 * path that the handler would get, which is stored in `path`. Otherwise returns an empty slice.
 */
static struct slice follow(const struct index_view *view, struct slice target,
                           struct pypi_link *link, struct pypi_link *path)
{
    struct url url;

    if (view->is_mirror ||
        !pypi_resolve(slice_of(view->location), target, link->url, sizeof(link->url)) ||
        url_parse(slice_of(link->url), &url) < 0 || slice_contains(url.path, "?") ||
        url_decode(url.path, path->url, sizeof(path->url)) < 0)
        return SLICE("");

    const struct slice relative =
        registry_match(&view->registry, &url.authority, slice_of(path->url)).relative_path;
    return package_path_is_valid(relative) ? relative : SLICE("");
}

struct pypi_link pypi_link_to(const struct index_view *view, const struct catalog_item *item)
{
    struct pypi_link link, storage;
    struct buffer own = BUFFER_IN(link.url);
    struct slice path = follow(view, item->url, &link, &storage);

    if (slice_equal(layout_take_last(&path), item->key))
        return link;
    buffer_format(&own, "%s/%s/", view->base, view->transform.name);
    url_encode(&own, item->key, "");
    INVARIANT(buffer_text(&own));
    return link;
}

/* As pypi_link_to(). The URL is empty if the file has no provenance. */
static struct pypi_link link_to_provenance(const struct index_view *view,
                                           const struct catalog_item *item, struct slice target)
{
    struct pypi_link link = {""}, storage;
    struct slice project, file;

    if (target.size == 0 ||
        (pypi_parse_provenance_path(follow(view, target, &link, &storage), &project, &file) &&
         slice_equal(file, item->key) && pypi_version_in(file, project).size > 0))
        return link;
    TEXT_FORMAT(link.url, "%s/integrity/%s/%.*s/%.*s/provenance", view->base, view->transform.name,
                SLICE_ARGS(item->package.version), SLICE_ARGS(item->key));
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
    const struct pypi_link link = pypi_link_to(view, item);

    buffer_add_text(out, "{\"filename\":");
    buffer_add_json_string(out, item->key);
    add_member(out, "url", slice_of(link.url));
    add_hashes(out, "hashes", &item->package.checksums);
    add_member(out, "requires-python", extra.requires_python);
    add_member(out, "upload-time", extra.upload_time);
    add_member(out, "provenance", slice_of(link_to_provenance(view, item, extra.provenance).url));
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

/* Version 1.1 and later promise the size of every file. */
static void write_json_ending(const struct index_view *view, bool all_have_sizes,
                              struct buffer *out)
{
    const struct pypi_status status = pypi_read_status(view->transform.source.bytes);

    if (status.status[0]) {
        buffer_add_text(out, ",\"project-status\":{\"status\":");
        buffer_add_json_string(out, slice_of(status.status));
        add_member(out, "reason", slice_of(status.reason));
        buffer_add_text(out, "}");
    }
    buffer_format(out, ",\"meta\":{\"api-version\":\"%s\"}}\n", all_have_sizes ? "1.4" : "1.0");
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
    buffer_add_text(&sink->text, "]");
    write_json_ending(view, all_have_sizes, &sink->text);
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

    TEXT_FORMAT(href, "%s%s%s", pypi_link_to(view, item).url, hash.text[0] ? "#" : "", hash.text);
    buffer_add_text(out, "<a");
    add_attribute(out, "href", slice_of(href));
    if (extra.requires_python.size > 0)
        add_attribute(out, "data-requires-python", extra.requires_python);
    if (extra.upload_time.size > 0)
        add_attribute(out, "data-upload-time", extra.upload_time);
    if (extra.provenance.size > 0)
        add_attribute(out, "data-provenance",
                      slice_of(link_to_provenance(view, item, extra.provenance).url));
    if (extra.is_yanked)
        add_attribute(out, "data-yanked", extra.yank_reason);
    if (extra.has_metadata)
        add_attribute(out, "data-core-metadata",
                      slice_of(metadata.text[0] ? metadata.text : "true"));
    buffer_format(out, ">%.*s</a><br>\n", SLICE_ARGS(item->key));
}

static void add_meta(struct buffer *out, const char *name, const char *content)
{
    if (!content[0])
        return;
    buffer_format(out, "<meta name=\"pypi:%s\"", name);
    add_attribute(out, "content", slice_of(content));
    buffer_add_text(out, ">");
}

int pypi_render_html(struct index_view *view, struct error *error)
{
    const struct pypi_status status = pypi_read_status(view->transform.source.bytes);
    struct index_sink *sink = &view->transform.out;
    struct catalog_item item;

    (void)error;
    buffer_add_text(&sink->text, "<!DOCTYPE html>\n<html><head>");
    add_meta(&sink->text, "repository-version", "1.4");
    add_meta(&sink->text, "project-status", status.status);
    add_meta(&sink->text, "project-status-reason", status.reason);
    buffer_format(&sink->text, "<title>Links for %s</title></head><body>\n", view->transform.name);
    for (struct slice rest = keyed_records(view->catalog.bytes);
         sink_drain(sink) && view_next(view, &rest, &item);)
        write_anchor(view, &item, &sink->text);
    buffer_add_text(&sink->text, "</body></html>\n");
    return 0;
}
