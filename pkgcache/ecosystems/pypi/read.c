#include "lib/base/clock.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/index/json_walk.h"

/* The state of reading a page. `file` collects the fields of the current entry. */
struct pypi_page_reader {
    struct transform *transform;
    bool is_page;
    struct pypi_listed_file {
        char name[PACKAGE_NAME_MAX], url[ITEM_URL_MAX + 2];
        char requires_python[256], upload_time[48], yank_reason[512], provenance[URL_MAX];
        bool is_yanked, has_metadata;
        uint64_t size;
        struct checksums checksums, metadata;
    } file;
};

static void add_file(struct pypi_page_reader *reader)
{
    const struct pypi_listed_file *file = &reader->file;
    const struct slice project = slice_of(reader->transform->name);
    char storage[sizeof(*file)];
    struct buffer extra = BUFFER_IN(storage);
    struct catalog_item item = {
        .key = slice_of(file->name),
        .url = slice_of(file->url),
        .package = {.name = project,
                    .version = pypi_version_in(slice_of(file->name), project),
                    .size = file->size,
                    .checksums = file->checksums},
    };
    const bool is_dated =
        timestamp_parse(slice_of(file->upload_time), &item.package.published_us) == 0;

    buffer_add_prefixed(&extra, slice_of(file->requires_python), 1);
    buffer_add_prefixed(&extra, slice_of(is_dated ? file->upload_time : ""), 1);
    buffer_add_prefixed(&extra, slice_of(file->yank_reason), 2);
    buffer_add_integer(&extra, file->is_yanked, 1);
    buffer_add_integer(&extra, file->has_metadata, 1);
    checksums_pack(&file->metadata, &extra);
    buffer_add_prefixed(&extra, slice_of(file->provenance), 2);
    item.extra = buffer_slice(&extra);
    item.package.checksums.kinds &= CHECKSUM_PLAIN_BITS;
    item.package.runs_code = !slice_ends_with(item.key, ".whl");
    if (!strchr(file->name, '/'))
        catalog_add(reader->transform, &item, false);
    memset(&reader->file, 0, sizeof(reader->file));
}

struct pypi_extra pypi_extra_of(const struct catalog_item *item)
{
    struct cursor cursor = cursor_over(item->extra);
    struct pypi_extra extra = {.requires_python = cursor_prefixed(&cursor, 1)};

    extra.upload_time = cursor_prefixed(&cursor, 1);
    extra.yank_reason = cursor_prefixed(&cursor, 2);
    extra.is_yanked = cursor_u8(&cursor);
    extra.has_metadata = cursor_u8(&cursor);
    checksums_unpack(&cursor, &extra.metadata);
    extra.provenance = cursor_prefixed(&cursor, 2);
    return extra;
}

static bool names_metadata(struct slice key)
{
    return slice_is(key, "core-metadata") || slice_is(key, "dist-info-metadata") ||
           slice_is(key, "data-dist-info-metadata");
}

/* JSON and HTML use the same names for these fields, apart from HTML's "data-" prefix. */
static void read_field(struct pypi_listed_file *file, struct slice key, struct slice text)
{
    if (slice_is(key, "requires-python"))
        text_copy_printable(file->requires_python, sizeof(file->requires_python), text);
    if (slice_is(key, "upload-time"))
        TEXT_COPY(file->upload_time, text);
    if (slice_is(key, "yanked"))
        text_copy_printable(file->yank_reason, sizeof(file->yank_reason), text);
    if (slice_is(key, "provenance") && !TEXT_COPY(file->provenance, text))
        file->provenance[0] = '\0';
    file->is_yanked |= slice_is(key, "yanked");
    if (names_metadata(key)) {
        file->has_metadata = !slice_is(text, "false");
        checksums_add_named(&file->metadata, text);
    }
}

static bool visit(void *context, struct json_step *step)
{
    struct pypi_page_reader *reader = context;
    struct pypi_listed_file *file = &reader->file;
    const struct slice key = step->keys[2], text = step->text;

    reader->is_page |= json_step_is_at(step, "files");
    if (step->depth < 2 || !slice_is(step->keys[0], "files"))
        return true;
    if (step->depth == 2 && step->kind == STEP_CLOSE) {
        add_file(reader);
    } else if (step->depth == 4 && checksum_find_kind(step->keys[3]) >= 0) {
        if (names_metadata(key) || slice_is(key, "hashes"))
            checksums_add(names_metadata(key) ? &file->metadata : &file->checksums,
                          (enum checksum_kind)checksum_find_kind(step->keys[3]), text);
    } else if (step->depth != 3) {
        return true;
    } else if (slice_is(key, "filename")) {
        TEXT_COPY(file->name, text);
    } else if (slice_is(key, "url")) {
        TEXT_COPY(file->url, text);
    } else if (slice_is(key, "size")) {
        ignore_result(slice_to_number(text, 10, INT64_MAX, &file->size));
    } else if (step->kind != STEP_LITERAL || slice_is(text, "true")) {
        read_field(file, key, step->kind == STEP_STRING ? text : SLICE(""));
    }
    return true;
}

static bool take_entity(struct slice *rest, char *c)
{
    static const struct {
        const char *name;
        char c;
    } entities[] = {
        {"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}};
    struct slice number = slice_head(*rest, 10);
    uint64_t point;

    for (size_t i = 0; i < ARRAY_SIZE(entities); i++)
        if (slice_strip_prefix(rest, entities[i].name))
            return (*c = entities[i].c);
    if (!slice_cut(number, ';', &number, NULL))
        return false;

    const size_t size = number.size + 1;
    const unsigned base = slice_strip_prefix_nocase(&number, "&#x") ? 16 : 10;
    if ((base == 10 && !slice_strip_prefix(&number, "&#")) ||
        slice_to_number(number, base, 127, &point) < 0)
        return false;
    *rest = slice_skip(*rest, size);
    return (*c = (char)point);
}

static void unescape(struct slice text, struct buffer *out)
{
    while (text.size > 0 && !out->failed) {
        char c = text.data[0];
        if (c != '&' || !take_entity(&text, &c))
            text = slice_skip(text, 1);
        buffer_add(out, SLICE_OF_OBJECT(c));
    }
}

static struct slice take_up_to(struct slice *rest, const char *stops)
{
    size_t size = 0;

    while (size < rest->size && !(rest->data[size] && strchr(stops, rest->data[size])))
        size++;

    struct slice before = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return before;
}

static bool take_attribute(struct slice *rest, struct slice *name, struct slice *value)
{
    *rest = slice_trim(*rest);
    if (rest->size == 0 || rest->data[0] == '>')
        return false;
    *name = take_up_to(rest, "= \t\r\n>");
    *value = SLICE("");
    *rest = slice_trim(*rest);
    if (!slice_strip_prefix(rest, "="))
        return true;
    *rest = slice_trim(*rest);
    if (slice_strip_prefix(rest, "\""))
        slice_next(rest, '"', value);
    else if (slice_strip_prefix(rest, "'"))
        slice_next(rest, '\'', value);
    else
        *value = take_up_to(rest, " \t\r\n>");
    return true;
}

static void read_link(struct pypi_listed_file *file, struct slice link)
{
    struct slice fragment = {0};

    slice_cut(link, '#', &link, &fragment);
    checksums_add_named(&file->checksums, fragment);
    TEXT_COPY(file->url, link);
    slice_cut(link, '?', &link, NULL);
    slice_cut_last(link, '/', NULL, &link);
    if (url_decode(link, file->name, sizeof(file->name)) < 0)
        file->name[0] = '\0';
}

static void read_anchor(struct pypi_page_reader *reader, struct slice *rest)
{
    for (struct slice name, raw; take_attribute(rest, &name, &raw);) {
        char storage[ITEM_URL_MAX + 256];
        struct buffer value = BUFFER_IN(storage);
        unescape(raw, &value);
        if (slice_is_nocase(name, "href") && !value.failed)
            read_link(&reader->file, buffer_slice(&value));
        else if (slice_strip_prefix_nocase(&name, "data-"))
            read_field(&reader->file, name, buffer_slice(&value));
    }
    add_file(reader);
}

/* Skips to the next tag that is not in a comment, and takes its name. */
static bool take_tag(struct slice *rest, struct slice *name)
{
    if (!slice_cut(*rest, '<', NULL, rest))
        return false;
    *name = SLICE("");
    if (slice_starts_with(*rest, "!--")) {
        const char *end = memmem(rest->data, rest->size, "-->", 3);
        *rest = slice_skip(*rest, end ? (size_t)(end - rest->data) : rest->size);
    } else {
        *name = take_up_to(rest, " \t\r\n>");
    }
    return true;
}

static void read_html(struct pypi_page_reader *reader)
{
    struct index_source *source = &reader->transform->source;

    for (struct slice rest = slice_trim(source->bytes), tag; take_tag(&rest, &tag);) {
        reader->is_page = true;
        if (slice_is_nocase(tag, "a"))
            read_anchor(reader, &rest);
        source_advance(source, rest);
    }
}

static bool visit_status(void *context, struct json_step *step)
{
    struct pypi_status *status = context;

    if (step->kind == STEP_STRING && json_step_is_at(step, "project-status status"))
        text_copy_printable(status->status, sizeof(status->status), step->text);
    if (step->kind == STEP_STRING && json_step_is_at(step, "project-status reason"))
        text_copy_printable(status->reason, sizeof(status->reason), step->text);
    return step->depth == 0 || slice_is(step->keys[0], "project-status");
}

static void read_meta(struct pypi_status *status, struct slice *rest)
{
    char storage[sizeof(status->reason)];
    struct buffer content = BUFFER_IN(storage);
    struct slice key = {0};

    for (struct slice name, raw; take_attribute(rest, &name, &raw);) {
        if (slice_is_nocase(name, "name"))
            key = raw;
        else if (slice_is_nocase(name, "content"))
            unescape(raw, &content);
    }
    if (slice_is(key, "pypi:project-status"))
        text_copy_printable(status->status, sizeof(status->status), buffer_slice(&content));
    if (slice_is(key, "pypi:project-status-reason"))
        text_copy_printable(status->reason, sizeof(status->reason), buffer_slice(&content));
}

struct pypi_status pypi_read_status(struct slice page)
{
    struct pypi_status status = {"", ""};

    if (slice_starts_with(slice_trim(page), "{")) {
        /* The catalog was built from this page, so it is valid. */
        ignore_result(json_walk_run(&(struct index_source){.bytes = page},
                                    &(struct json_walk){visit_status, .context = &status},
                                    &(struct error){0}));
        return status;
    }
    for (struct slice tag; take_tag(&page, &tag) && !slice_is_nocase(tag, "a");)
        if (slice_is_nocase(tag, "meta"))
            read_meta(&status, &page);
    return status;
}

int pypi_build_catalog(struct transform *transform, struct error *error)
{
    struct pypi_page_reader reader = {.transform = transform};
    int status = 0;

    if (slice_starts_with(slice_trim(transform->source.bytes), "{"))
        status = json_walk_run(&transform->source, &(struct json_walk){visit, .context = &reader},
                               error);
    else
        read_html(&reader);
    if (status == 0 && !reader.is_page)
        status = FAIL(error, -EBADMSG, "the index is not a project's page");
    return catalog_finish(transform, status);
}
