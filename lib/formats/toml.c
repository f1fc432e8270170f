#include "lib/formats/toml.h"

#include "lib/base/buffer.h"

enum {
    DEPTH_MAX = 16,
    VALUES_MAX = 500000, /* including tables and arrays */
};

struct toml_reader {
    struct slice rest;
    unsigned line;
    struct buffer text; /* the last string or key that was read */
    const char *problem;
    size_t values;
};

/*
 * Records the first syntax error. As with a cursor the error is sticky, and toml_parse() reports
 * it.
 */
static bool fail(struct toml_reader *reader, const char *problem)
{
    reader->problem = reader->problem ? reader->problem : problem;
    return false;
}

/* Two bytes of input can allocate a hundred, so limiting the input's size does not bound memory. */
static bool count_value(struct toml_reader *reader)
{
    return ++reader->values <= VALUES_MAX || fail(reader, "it has too many values");
}

static bool accept_text(struct toml_reader *reader, const char *text)
{
    return slice_strip_prefix(&reader->rest, text);
}

static void skip_space(struct toml_reader *reader, bool across_lines)
{
    for (;;) {
        if (accept_text(reader, "#"))
            while (reader->rest.size > 0 && reader->rest.data[0] != '\n')
                reader->rest = slice_skip(reader->rest, 1);
        else if (across_lines && accept_text(reader, "\n"))
            reader->line++;
        else if (!accept_text(reader, " ") && !accept_text(reader, "\t") &&
                 !accept_text(reader, "\r"))
            return;
    }
}

/* Only drops the backslash of an escape. The values that Postern uses contain only \" and \\. */
static bool read_string(struct toml_reader *reader, const char *quote)
{
    while (!accept_text(reader, quote)) {
        if (quote[0] == '"')
            accept_text(reader, "\\");
        if (reader->rest.size == 0 || (reader->rest.data[0] == '\n' && !quote[1]))
            return fail(reader, "a string does not end");
        reader->line += reader->rest.data[0] == '\n';
        buffer_add(&reader->text, slice_head(reader->rest, 1));
        reader->rest = slice_skip(reader->rest, 1);
    }
    while (quote[1] && accept_text(reader, quote + 2))
        continue;
    return true;
}

static bool read_text(struct toml_reader *reader, const char *bare_characters)
{
    static const char *const quotes[] = {"\"\"\"", "'''", "\"", "'"};

    buffer_clear(&reader->text);
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
        if (accept_text(reader, quotes[i]))
            return read_string(reader, quotes[i]);
    for (; reader->rest.size > 0 &&
           slice_is_alphanumeric_or(slice_head(reader->rest, 1), bare_characters);
         reader->rest = slice_skip(reader->rest, 1))
        buffer_add(&reader->text, slice_head(reader->rest, 1));
    return buffer_size(&reader->text) > 0 || fail(reader, "a key or a value is missing");
}

/*
 * Returns the subtable named by the last key read, creating it if needed. For an array of tables,
 * returns the last element, which is a new one if `appends` is set.
 */
static json_t *enter_table(struct toml_reader *reader, json_t *table, bool appends)
{
    const char *key = buffer_text(&reader->text);
    json_t *member = json_object_get(table, key);

    if ((!member || appends) && !count_value(reader))
        return NULL;
    if (!member)
        json_object_set_new(table, key, appends ? json_array() : json_object());
    member = json_object_get(table, key);
    if (appends && json_array_append_new(member, json_object()) < 0)
        member = NULL;
    if (json_is_array(member))
        member = json_array_get(member, json_array_size(member) - 1);
    if (!json_is_object(member))
        fail(reader, "a key is used twice");
    return json_is_object(member) ? member : NULL;
}

/* Reads a dotted key, and returns the table that its last part belongs in. */
static json_t *read_key(struct toml_reader *reader, json_t *table)
{
    for (unsigned depth = 0; table && depth < DEPTH_MAX; depth++) {
        skip_space(reader, false);
        if (!read_text(reader, "_-"))
            return NULL;
        skip_space(reader, false);
        if (!accept_text(reader, "."))
            return table;
        table = enter_table(reader, table, false);
    }
    fail(reader, "a key has too many parts");
    return NULL;
}

static json_t *read_value(struct toml_reader *reader, unsigned depth);

static bool read_pair(struct toml_reader *reader, json_t *table, unsigned depth)
{
    if (!(table = read_key(reader, table)) || !accept_text(reader, "="))
        return fail(reader, "expected KEY = VALUE");

    CLEANUP(json_release) json_t *key = json_string(buffer_text(&reader->text));
    if (!key || json_object_get(table, json_string_value(key)))
        return fail(reader, "a key is used twice");
    return json_object_set_new(table, json_string_value(key), read_value(reader, depth)) == 0;
}

static json_t *read_items(struct toml_reader *reader, json_t *container, const char *end,
                          unsigned depth)
{
    bool may_continue = depth < DEPTH_MAX;

    for (skip_space(reader, true); !accept_text(reader, end); skip_space(reader, true)) {
        if (!may_continue ||
            !(json_is_array(container)
                  ? json_array_append_new(container, read_value(reader, depth + 1)) == 0
                  : read_pair(reader, container, depth + 1))) {
            fail(reader, "expected a comma or a closing bracket");
            json_decref(container);
            return NULL;
        }
        skip_space(reader, true);
        may_continue = accept_text(reader, ",");
    }
    return container;
}

static json_t *read_value(struct toml_reader *reader, unsigned depth)
{
    if (!count_value(reader))
        return NULL;
    skip_space(reader, false);
    if (accept_text(reader, "["))
        return read_items(reader, json_array(), "]", depth);
    if (accept_text(reader, "{"))
        return read_items(reader, json_object(), "}", depth);
    return read_text(reader, "_-+.:") ? json_string(buffer_text(&reader->text)) : NULL;
}

static json_t *read_header(struct toml_reader *reader, json_t *root)
{
    const bool appends = accept_text(reader, "[");
    json_t *table = read_key(reader, root);

    if (!table || !accept_text(reader, appends ? "]]" : "]")) {
        fail(reader, "a header does not end");
        return NULL;
    }
    table = enter_table(reader, table, appends);
    json_object_set_new(table, TOML_LINE, json_integer(reader->line));
    return table;
}

int toml_parse(struct slice text, const char *source, json_t **root, struct error *error)
{
    struct toml_reader reader = {.rest = text, .line = 1, .text = BUFFER_UP_TO(MIB)};
    CLEANUP(json_release) json_t *container = json_object();
    json_t *table = container;

    for (skip_space(&reader, true); !reader.problem && reader.rest.size > 0;) {
        if (accept_text(&reader, "[") ? !(table = read_header(&reader, container))
                                      : !read_pair(&reader, table, 0))
            fail(&reader, "a value is too long, or not UTF-8");
        skip_space(&reader, false);
        if (reader.rest.size > 0 && reader.rest.data[0] != '\n')
            fail(&reader, "expected the end of the line");
        skip_space(&reader, !reader.problem);
    }
    buffer_free(&reader.text);
    if (reader.problem)
        return FAIL(error, -EINVAL, "%s:%u: this is not valid TOML: %s", source, reader.line,
                    reader.problem);
    *root = json_incref(container);
    return 0;
}
