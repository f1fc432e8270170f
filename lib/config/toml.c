#include "lib/config/toml.h"

#include "lib/base/buffer.h"

enum {
    DEPTH_MAX = 16,
    VALUES_MAX = 500000, /* tables and arrays count too */
};

struct reader {
    struct slice rest;
    unsigned line;
    struct buffer text; /* of the last string or key */
    const char *fault;
    size_t values;
};

static bool fail(struct reader *reader, const char *fault)
{
    reader->fault = reader->fault ? reader->fault : fault;
    return false;
}

/* Two bytes of text can cost a hundred as a value, so the size of the text is no bound. */
static bool count_value(struct reader *reader)
{
    return ++reader->values <= VALUES_MAX || fail(reader, "it has too many values");
}

static bool take(struct reader *reader, const char *text)
{
    return slice_strip_prefix(&reader->rest, text);
}

static void skip_space(struct reader *reader, bool across_lines)
{
    for (;;) {
        if (take(reader, "#"))
            while (reader->rest.size > 0 && reader->rest.data[0] != '\n')
                reader->rest = slice_skip(reader->rest, 1);
        else if (across_lines && take(reader, "\n"))
            reader->line++;
        else if (!take(reader, " ") && !take(reader, "\t") && !take(reader, "\r"))
            return;
    }
}

/* An escape's letter is kept as it is: no text that we look at has any but \" and \\. */
static bool read_string(struct reader *reader, const char *quote)
{
    while (!take(reader, quote)) {
        if (quote[0] == '"')
            take(reader, "\\");
        if (reader->rest.size == 0 || (reader->rest.data[0] == '\n' && !quote[1]))
            return fail(reader, "a string does not end");
        reader->line += reader->rest.data[0] == '\n';
        buffer_add(&reader->text, slice_head(reader->rest, 1));
        reader->rest = slice_skip(reader->rest, 1);
    }
    while (quote[1] && take(reader, quote + 2))
        continue;
    return true;
}

static bool read_text(struct reader *reader, const char *bare_marks)
{
    static const char *const quotes[] = {"\"\"\"", "'''", "\"", "'"};

    buffer_clear(&reader->text);
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
        if (take(reader, quotes[i]))
            return read_string(reader, quotes[i]);
    for (;
         reader->rest.size > 0 && slice_is_alphanumeric_or(slice_head(reader->rest, 1), bare_marks);
         reader->rest = slice_skip(reader->rest, 1))
        buffer_add(&reader->text, slice_head(reader->rest, 1));
    return buffer_size(&reader->text) > 0 || fail(reader, "a key or a value is missing");
}

/* The member named by the last key, made if need be. Of an array of tables, the latest. */
static json_t *descend(struct reader *reader, json_t *table, bool appends)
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

/* Returns the table that the last part of a dotted key belongs in. */
static json_t *read_key(struct reader *reader, json_t *table)
{
    for (unsigned depth = 0; table && depth < DEPTH_MAX; depth++) {
        skip_space(reader, false);
        if (!read_text(reader, "_-"))
            return NULL;
        skip_space(reader, false);
        if (!take(reader, "."))
            return table;
        table = descend(reader, table, false);
    }
    fail(reader, "a key has too many parts");
    return NULL;
}

static json_t *read_value(struct reader *reader, unsigned depth);

static bool read_pair(struct reader *reader, json_t *table, unsigned depth)
{
    if (!(table = read_key(reader, table)) || !take(reader, "="))
        return fail(reader, "expected KEY = VALUE");

    CLEANUP(json_release) json_t *key = json_string(buffer_text(&reader->text));
    if (!key || json_object_get(table, json_string_value(key)))
        return fail(reader, "a key is used twice");
    return json_object_set_new(table, json_string_value(key), read_value(reader, depth)) == 0;
}

static json_t *read_items(struct reader *reader, json_t *whole, const char *end, unsigned depth)
{
    bool may_go_on = depth < DEPTH_MAX;

    for (skip_space(reader, true); !take(reader, end); skip_space(reader, true)) {
        if (!may_go_on || !(json_is_array(whole)
                                ? json_array_append_new(whole, read_value(reader, depth + 1)) == 0
                                : read_pair(reader, whole, depth + 1))) {
            fail(reader, "expected a comma or a closing bracket");
            json_decref(whole);
            return NULL;
        }
        skip_space(reader, true);
        may_go_on = take(reader, ",");
    }
    return whole;
}

static json_t *read_value(struct reader *reader, unsigned depth)
{
    if (!count_value(reader))
        return NULL;
    skip_space(reader, false);
    if (take(reader, "["))
        return read_items(reader, json_array(), "]", depth);
    if (take(reader, "{"))
        return read_items(reader, json_object(), "}", depth);
    return read_text(reader, "_-+.:") ? json_string(buffer_text(&reader->text)) : NULL;
}

static json_t *read_header(struct reader *reader, json_t *root)
{
    const bool appends = take(reader, "[");
    json_t *table = read_key(reader, root);

    if (!table || !take(reader, appends ? "]]" : "]")) {
        fail(reader, "a header does not end");
        return NULL;
    }
    table = descend(reader, table, appends);
    json_object_set_new(table, TOML_LINE, json_integer(reader->line));
    return table;
}

int toml_parse(struct slice text, const char *source, json_t **root, struct error *error)
{
    struct reader reader = {.rest = text, .line = 1, .text = BUFFER_UP_TO(MIB)};
    CLEANUP(json_release) json_t *whole = json_object();
    json_t *table = whole;

    for (skip_space(&reader, true); !reader.fault && reader.rest.size > 0;) {
        if (take(&reader, "[") ? !(table = read_header(&reader, whole))
                               : !read_pair(&reader, table, 0))
            fail(&reader, "a value is too long, or not UTF-8");
        skip_space(&reader, false);
        if (reader.rest.size > 0 && reader.rest.data[0] != '\n')
            fail(&reader, "expected the end of the line");
        skip_space(&reader, !reader.fault);
    }
    buffer_free(&reader.text);
    if (reader.fault)
        return FAIL(error, -EINVAL, "%s:%u: this is not valid TOML: %s", source, reader.line,
                    reader.fault);
    *root = json_incref(whole);
    return 0;
}
