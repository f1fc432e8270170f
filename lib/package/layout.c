#include "lib/package/layout.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/buffer.h"

#define RAW_PATH_MAX (128 * KIB)

struct slice layout_take_last(struct slice *path)
{
    struct slice last = *path;

    if (!slice_cut_last(*path, '/', path, &last))
        path->size = 0;
    return last;
}

bool layout_split_version(struct slice text, char separator, struct slice *name,
                          struct slice *version)
{
    for (struct slice rest = text; slice_cut(rest, separator, NULL, &rest);) {
        struct slice after_number = rest;
        if (take_digits(&after_number).size > 0 && slice_starts_with(after_number, ".")) {
            *name = slice_head(text, text.size - rest.size - 1);
            *version = rest;
            return true;
        }
    }
    return false;
}

bool layout_found(struct layout_match *match, struct slice name, struct slice version,
                  const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const int size = vsnprintf(match->path, sizeof(match->path), format, arguments);
    va_end(arguments);
    if (size < 0 || (size_t)size >= sizeof(match->path))
        match->path[0] = '\0'; /* the package is still judged, but no registry has the file */
    return TEXT_COPY(match->name, name) && TEXT_COPY(match->version, version);
}

void layout_set_longest_name(struct layout_match *match, struct slice name)
{
    TEXT_COPY(match->longest_name,
              slice_skip(name, name.size - MIN(name.size, sizeof(match->longest_name) - 1)));
}

/* Decodes in place, and leaves a broken escape as it is. Returns the new size. */
static size_t decode_escapes(char *text, size_t size)
{
    size_t kept = 0;

    for (size_t i = 0; i < size; i++) {
        const bool is_escape = text[i] == '%' && size - i > 2 &&
                               ascii_hex_value(text[i + 1]) >= 0 &&
                               ascii_hex_value(text[i + 2]) >= 0;
        char c = text[i];
        if (is_escape) {
            c = (char)(16 * ascii_hex_value(text[i + 1]) + ascii_hex_value(text[i + 2]));
            i += 2;
        }
        text[kept++] = c == '\\' ? '/' : c;
    }
    return kept;
}

static void normalise(struct slice raw_path, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer copy = BUFFER_UP_TO(RAW_PATH_MAX);

    buffer_add(&copy, raw_path);

    /* Twice, because a mirror behind a proxy of its own may decode twice. */
    const size_t size =
        decode_escapes(copy.storage, decode_escapes(copy.storage, buffer_size(&copy)));
    for (struct slice rest = {copy.storage, size}, segment; slice_next(&rest, '/', &segment);) {
        slice_cut(segment, ';', &segment, NULL);
        if (slice_is(segment, "..")) {
            struct slice parent = buffer_slice(out);
            layout_take_last(&parent);
            buffer_truncate(out, parent.size);
        } else if (segment.size > 0 && !slice_is(segment, ".")) {
            buffer_add_text(out, buffer_size(out) > 0 ? "/" : "");
            buffer_add(out, segment);
        }
    }
}

bool layout_is_ambiguous(struct slice raw_path)
{
    CLEANUP(buffer_free) struct buffer copy = BUFFER_UP_TO(RAW_PATH_MAX);
    size_t plain_slashes = 0, slashes = 0;
    bool has_parent = false;

    for (size_t i = 0; i < raw_path.size; i++)
        plain_slashes += raw_path.data[i] == '/';
    buffer_add(&copy, raw_path);
    if (!copy.storage || copy.failed)
        return copy.failed;

    const size_t size_once = decode_escapes(copy.storage, buffer_size(&copy));
    const struct slice path = {copy.storage, decode_escapes(copy.storage, size_once)};
    for (size_t i = 0; i < path.size; i++)
        slashes += path.data[i] == '/';
    for (struct slice rest = path, segment; slice_next(&rest, '/', &segment);)
        has_parent |= slice_is(segment, "..") || slice_starts_with(segment, "..;");
    return has_parent && (slashes != plain_slashes || path.size != size_once ||
                          slice_contains(path, ";") || slice_contains(path, "//"));
}

static bool try_ecosystem(enum ecosystem ecosystem, const struct layout_request *request,
                          struct layout_match *match)
{
    match->ecosystem = ecosystem;
    match->is_doubtful = false;
    match->longest_name[0] = '\0';
    return ecosystem_describe(ecosystem)->recognise(request, match) &&
           ecosystem_normalise(ecosystem, slice_of(match->name)).text[0] &&
           (!match->version[0] || package_version_is_valid(slice_of(match->version)));
}

static bool try_all_ecosystems(const struct layout_request *request, struct layout_match *match)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        if (try_ecosystem(ecosystem, request, match))
            return true;
    return false;
}

bool layout_recognise(struct slice raw_path, struct slice accept, struct layout_match *match)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER_UP_TO(RAW_PATH_MAX);

    memset(match, 0, sizeof(*match)); /* it is sent to another process as it is */
    normalise(raw_path, &path);

    const struct layout_request request = {buffer_slice(&path), accept};
    if (try_all_ecosystems(&request, match))
        return true;
    for (size_t i = 0; i < request.path.size; i++)
        path.storage[i] = ascii_lower(path.storage[i]);
    return try_all_ecosystems(&request, match);
}

bool layout_recognise_url(struct slice url, enum ecosystem ecosystem, struct layout_match *match)
{
    CLEANUP(buffer_free) struct buffer path = BUFFER_UP_TO(RAW_PATH_MAX);

    if (!slice_strip_prefix(&url, "https://") && !slice_strip_prefix(&url, "http://"))
        return false;
    slice_cut(url, '#', &url, NULL);
    slice_cut(url, '?', &url, NULL);
    if (slice_cut(url, '/', NULL, &url))
        normalise(url, &path);
    return try_ecosystem(ecosystem, &(struct layout_request){.path = buffer_slice(&path)}, match);
}
