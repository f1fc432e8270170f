#include "lib/policy/override.h"

#include "lib/base/text.h"

enum {
    DECODINGS_MAX = 3 /* a proxy in front of the origin may decode a name once more */
};

/* Takes one byte off the text. Undoes %XX, IIS's %u00XX and JSON's \u00XX. */
static char take_decoded(struct slice *text)
{
    struct slice rest = *text;
    uint8_t byte = (uint8_t)text->data[0];

    if ((slice_strip_prefix_nocase(&rest, "%u00") || slice_strip_prefix(&rest, "\\u00") ||
         slice_strip_prefix(&rest, "%")) &&
        text_from_hex(slice_head(rest, 2), &byte, 1) == 0)
        *text = slice_skip(rest, 2);
    else
        *text = slice_skip(*text, 1);
    return (char)byte;
}

/*
 * Frameworks differ in what they ignore. PHP reads ".method" as "_method", ends a name at a NUL and
 * drops leading spaces, and Rack drops brackets. So only the letters of a name are compared, and
 * whether such a mark precedes them. A plain "method" is an ordinary parameter of many APIs.
 */
static bool is_override_parameter(struct slice name)
{
    char decoded[OVERRIDE_NAME_MAX], letters[OVERRIDE_NAME_MAX];
    size_t count = 0;

    name = slice_head(name, sizeof(decoded));
    for (int round = 0; round < DECODINGS_MAX; round++) {
        size_t size = 0;
        while (name.size > 0)
            decoded[size++] = take_decoded(&name);
        name = (struct slice){decoded, size};
    }
    slice_cut(name, '\0', &name, NULL);
    for (size_t i = 0; i < name.size && !(name.data[i] == '[' && count > 0); i++)
        if (ascii_is_alphanumeric(name.data[i]))
            letters[count++] = ascii_lower(name.data[i]);

    const struct slice word = {letters, count};
    if (slice_is_among(word, "xhttpmethodoverride xhttpmethod xmethodoverride"))
        return true;
    return slice_is_among(word, "method httpmethod") && strchr("_.$[]", slice_trim(name).data[0]);
}

static bool is_override_field(struct slice name)
{
    static const char *const names[] = {"X-HTTP-Method-Override", "X-HTTP-Method",
                                        "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"};
    char text[32];

    if (ascii_lower(name.data[0]) != 'x')
        return false;
    TEXT_COPY(text, name);
    /* CGI reads an underscore or a dot as a hyphen. */
    for (char *separator; (separator = strpbrk(text, "_."));)
        *separator = '-';
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (slice_is_nocase(slice_of(text), names[i]))
            return true;
    return false;
}

static struct slice kept_text(const struct override_scanner *scanner)
{
    return (struct slice){scanner->text, scanner->size};
}

static void keep(struct override_scanner *scanner, char byte)
{
    if (scanner->size < sizeof(scanner->text))
        scanner->text[scanner->size++] = byte;
}

/* Drops spaces, so that padding cannot push a name out of view. */
static void keep_in_name(struct override_scanner *scanner, char byte)
{
    if (byte != ' ' && byte != '+')
        keep(scanner, byte);
    if (byte == '0' && slice_ends_with(kept_text(scanner), "%20"))
        scanner->size -= strlen("%20");
}

/* Each of these three takes one byte, and returns whether that completed an override's name. */
static bool scan_form(struct override_scanner *scanner, char byte)
{
    const bool ends_pair = byte == '&' || byte == ';';

    if (!ends_pair && byte != '=') {
        if (!scanner->is_skipping)
            keep_in_name(scanner, byte);
        return false;
    }

    const bool found = scanner->size > 0 && is_override_parameter(kept_text(scanner));
    scanner->size = 0;
    scanner->is_skipping = !ends_pair;
    return found;
}

/*
 * A part is named by a `name` parameter in its Content-Disposition, which may be folded or padded.
 * So this looks for that parameter after any semicolon or at the start of any line. It does not
 * track the boundaries, and so also sees a file's contents.
 */
static bool scan_multipart(struct override_scanner *scanner, char byte)
{
    if (byte != ';' && byte != '\n') {
        if (byte != ' ' && byte != '\t' && byte != '"' && byte != '\r')
            keep(scanner, byte);
        return false;
    }

    struct slice name = kept_text(scanner);
    scanner->size = 0;
    slice_strip_prefix_nocase(&name, "content-disposition:");
    if (slice_strip_prefix_nocase(&name, "name*="))
        slice_cut_last(name, '\'', NULL, &name);
    else if (!slice_strip_prefix_nocase(&name, "name=") &&
             !slice_strip_prefix_nocase(&name, "content-id:"))
        return false;
    return is_override_parameter(name);
}

/* Only a key of the outermost object counts. */
static bool scan_json(struct override_scanner *scanner, char byte)
{
    if (scanner->in_string) {
        scanner->in_string = scanner->is_escaped || byte != '"';
        scanner->is_escaped = !scanner->is_escaped && byte == '\\';
        if (scanner->in_string && scanner->depth == 1)
            keep(scanner, byte);
        return false;
    }
    if (byte == '"') {
        scanner->in_string = true;
        scanner->size = 0;
    }
    scanner->depth += byte == '{' || byte == '[';
    scanner->depth -= (byte == '}' || byte == ']') && scanner->depth > 0;
    return byte == ':' && scanner->depth == 1 && is_override_parameter(kept_text(scanner));
}

static bool scan_byte(struct override_scanner *scanner, char byte)
{
    switch (scanner->format) {
    case OVERRIDE_BODY_FORM:
        return scan_form(scanner, byte);
    case OVERRIDE_BODY_MULTIPART:
        return scan_multipart(scanner, byte);
    case OVERRIDE_BODY_JSON:
        return scan_json(scanner, byte);
    default:
        return false;
    }
}

bool override_scan(struct override_scanner *scanner, struct slice piece, bool is_last)
{
    for (size_t i = 0; i < piece.size; i++)
        if (scan_byte(scanner, piece.data[i]))
            return true;
    return is_last && scan_byte(scanner, ';');
}

enum override_body_format override_body_format(const struct http_head *request)
{
    char type[128];

    TEXT_COPY(type, http_field_find(&request->fields, "Content-Type"));
    if (!type[0] || strcasestr(type, "x-www-form-urlencoded")) /* Rack's default is a form */
        return OVERRIDE_BODY_FORM;
    if (strcasestr(type, "multipart/"))
        return OVERRIDE_BODY_MULTIPART;
    return strcasestr(type, "json") ? OVERRIDE_BODY_JSON : OVERRIDE_BODY_NONE;
}

bool override_in_head(const struct http_head *request)
{
    struct slice query;

    for (size_t i = 0; i < request->fields.count; i++)
        if (is_override_field(request->fields.items[i].name))
            return true;
    return slice_cut(request->target, '?', NULL, &query) &&
           override_scan(&(struct override_scanner){.format = OVERRIDE_BODY_FORM}, query, true);
}
