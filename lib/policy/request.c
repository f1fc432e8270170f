#include "lib/policy/request.h"

#include "lib/base/text.h"
#include "lib/formats/glob.h"
#include "lib/package/ecosystem.h"

/* Stands for %2F or a backslash in a decoded path, which can contain no other control character. */
#define ENCODED_SLASH '\1'

static const char *const method_names[] = {"GET",      "HEAD",      "POST",   "PUT",   "PATCH",
                                           "DELETE",   "OPTIONS",   "TRACE",  "QUERY", "PURGE",
                                           "PROPFIND", "PROPPATCH", "MKCOL",  "COPY",  "MOVE",
                                           "LOCK",     "UNLOCK",    "REPORT", "SEARCH"};

uint32_t method_find(struct slice name)
{
    for (size_t i = 0; i < ARRAY_SIZE(method_names); i++)
        if (slice_is_nocase(name, method_names[i]))
            return 1U << i;
    return METHOD_OTHER;
}

int methods_parse(struct slice list, uint32_t *methods, struct error *error)
{
    struct slice name = {0};

    if (slice_is(slice_trim(list), "*"))
        return 0;
    do {
        slice_next(&list, ',', &name);
        name = slice_trim(name);
        *methods |= method_find(name);
    } while (list.size > 0 && !(*methods & METHOD_OTHER));
    if (!(*methods & METHOD_OTHER))
        return 0;

    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < ARRAY_SIZE(method_names); i++)
        suggestion_offer(&suggestion, method_names[i]);
    return FAIL(error, -EINVAL, "'%.*s' is not a method, such as %s", SLICE_ARGS(name),
                suggestion.best ? suggestion.best : "GET");
}

void methods_format(uint32_t methods, struct buffer *out)
{
    const char *separator = "";

    buffer_add_text(out, methods ? "" : "*");
    for (size_t i = 0; i < ARRAY_SIZE(method_names); i++) {
        if (!(methods >> i & 1))
            continue;
        buffer_format(out, "%s%s", separator, method_names[i]);
        separator = ",";
    }
}

/* Returns the byte of the percent escape at the start of the text, or -1. */
static int read_escape(struct slice text)
{
    uint8_t byte;
    return slice_strip_prefix(&text, "%") && text_from_hex(slice_head(text, 2), &byte, 1) == 0
               ? byte
               : -1;
}

/* An origin that decodes the path before parsing it would end the path at '?' or '#'. */
static bool starts_parameters(char c)
{
    return c == ';' || c == '?' || c == '#';
}

/* ".. " and "..." count too, because some origins drop trailing spaces and dots. */
static bool has_dot_segment(struct slice decoded)
{
    char storage[PATH_EVALUATED_MAX];
    struct buffer path = BUFFER_IN(storage);
    struct slice segment;

    path_normalise(decoded, NORMALISE_SLASHES | NORMALISE_PARAMETERS, &path);
    for (struct slice rest = buffer_slice(&path); slice_next(&rest, '/', &segment);) {
        bool is_dots = slice_starts_with(segment, ".");
        for (size_t i = 0; i < segment.size; i++)
            is_dots &= segment.data[i] == '.' || segment.data[i] == ' ';
        if (is_dots)
            return true;
    }
    return false;
}

static int find_normalisations(struct slice path)
{
    unsigned normalisations =
        path.size > 1 && (slice_ends_with(path, "/") || slice_contains(path, "//"))
            ? NORMALISE_MERGE_SLASHES
            : 0;

    for (size_t i = 0; i < path.size; i++) {
        if (read_escape(slice_skip(path, i)) >= 0)
            return -EINVAL;
        normalisations |=
            path.data[i] == ENCODED_SLASH ? NORMALISE_SLASHES | NORMALISE_MERGE_SLASHES : 0;
        normalisations |=
            starts_parameters(path.data[i]) ? NORMALISE_PARAMETERS | NORMALISE_MERGE_SLASHES : 0;
        normalisations |= path.data[i] != ascii_lower(path.data[i]) ? NORMALISE_CASE : 0;
    }
    return utf8_is_valid(path) && !has_dot_segment(path) ? (int)normalisations : -EINVAL;
}

int path_decode(struct slice raw, struct buffer *decoded)
{
    while (raw.size > 0) {
        bool is_escape = raw.data[0] == '%';
        int byte = is_escape ? read_escape(raw) : (uint8_t)raw.data[0];
        if (byte < ' ' || byte == 0x7f || (byte == '#' && !is_escape))
            return -EINVAL;
        buffer_add_integer(
            decoded, byte == '\\' || (byte == '/' && is_escape) ? ENCODED_SLASH : (unsigned)byte,
            1);
        raw = slice_skip(raw, is_escape ? 3 : 1);
    }
    return decoded->failed || buffer_size(decoded) > PATH_EVALUATED_MAX
               ? -EINVAL
               : find_normalisations(buffer_slice(decoded));
}

void path_normalise(struct slice decoded, unsigned normalisation, struct buffer *out)
{
    char *room = buffer_reserve(out, decoded.size);
    bool in_parameters = false;
    size_t size = 0;

    for (size_t i = 0; room && i < decoded.size; i++) {
        char c = (char)(decoded.data[i] == ENCODED_SLASH && (normalisation & NORMALISE_SLASHES)
                            ? '/'
                            : decoded.data[i]);
        in_parameters =
            c != '/' &&
            (in_parameters || (starts_parameters(c) && (normalisation & NORMALISE_PARAMETERS)));
        if (!in_parameters && !(c == '/' && size > 0 && room[size - 1] == '/' &&
                                (normalisation & NORMALISE_MERGE_SLASHES)))
            room[size++] = (char)(normalisation & NORMALISE_CASE ? ascii_lower(c) : c);
    }
    if (size > 1 && room[size - 1] == '/' && (normalisation & NORMALISE_MERGE_SLASHES))
        size--;
    if (room)
        buffer_commit(out, size);
}

int path_check_pattern(struct slice raw, struct error *error)
{
    char storage[PATH_PATTERN_MAX - 1];
    struct buffer decoded = BUFFER_IN(storage);
    struct slice segment;
    int normalisations = raw.size < PATH_PATTERN_MAX ? path_decode(raw, &decoded) : -EINVAL;

    if (!slice_starts_with(raw, "/"))
        return FAIL(error, -EINVAL, "'%.*s' must start with a slash, as in /repos/acme/**",
                    SLICE_ARGS(raw));
    if (slice_contains(raw, "?"))
        return FAIL(error, -EINVAL, "'%.*s' has a query, and rules judge only the path",
                    SLICE_ARGS(raw));
    if (normalisations < 0 || (normalisations & NORMALISE_PARAMETERS) ||
        slice_contains(raw, "//") || slice_contains(raw, " ") || slice_contains(raw, "\"") ||
        slice_contains(raw, "\\"))
        return FAIL(
            error, -EINVAL,
            "'%.*s' is not a plain path of under %d bytes: it may hold no '..', '//', ';' or '#', "
            "and a space is %%20",
            SLICE_ARGS(slice_head(raw, 100)), PATH_PATTERN_MAX);
    if (slice_contains(raw, "%2a") || slice_contains(raw, "%2A"))
        return FAIL(error, -EINVAL,
                    "'%.*s': a rule cannot name a star, even as %%2A; * matches one",
                    SLICE_ARGS(raw));
    for (struct slice rest = raw; slice_next(&rest, '/', &segment);)
        if (slice_contains(segment, "**") && !slice_is(segment, "**"))
            return FAIL(error, -EINVAL,
                        "'%.*s': ** stands for whole segments, and * for text within one",
                        SLICE_ARGS(raw));
    return 0;
}

uint16_t path_rank(struct slice pattern)
{
    unsigned literal_size = 0;
    unsigned exactness = 3;

    if (slice_contains(pattern, "*"))
        exactness = slice_contains(pattern, "**") ? 1 : 2;
    slice_strip_suffix(&pattern, "/**");
    for (size_t i = 0; i < pattern.size; i++)
        literal_size += pattern.data[i] != '*';
    return (uint16_t)(4 * literal_size + exactness);
}

/* Removes "/SEGMENT" from the front of the path, and returns SEGMENT. */
static struct slice take_segment(struct slice *path)
{
    struct slice segment = slice_skip(*path, 1);

    slice_cut(segment, '/', &segment, NULL);
    *path = slice_skip(*path, 1 + segment.size);
    return segment;
}

/* After a mismatch only the latest ** has to take another segment, so no recursion is needed. */
bool path_matches(struct slice decoded_pattern, const struct request_view *request)
{
    char storage[PATH_PATTERN_MAX];
    struct buffer normalised = BUFFER_IN(storage);
    struct slice path = request->path, after_stars = {0}, taken_to = {0};

    path_normalise(decoded_pattern, request->normalisation, &normalised);

    struct slice pattern = buffer_slice(&normalised);
    while (path.size > 0) {
        bool has_more = pattern.size > 0;
        struct slice wanted = take_segment(&pattern);
        if (slice_is(wanted, "**")) {
            after_stars = pattern;
            taken_to = path;
        } else if (!has_more || !glob_matches(wanted, take_segment(&path))) {
            if (!after_stars.data)
                return false;
            take_segment(&taken_to);
            pattern = after_stars;
            path = taken_to;
        }
    }
    while (slice_strip_prefix(&pattern, "/**"))
        continue;
    return pattern.size == 0;
}
