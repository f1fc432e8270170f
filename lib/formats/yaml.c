#include "lib/formats/yaml.h"

#include <yaml.h>

#include "lib/base/text.h"

enum {
    DEPTH_MAX = 16,
    MEMBERS_MAX = 1024, /* in one map */
    NODES_MAX = 500000,
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current event */
    struct slice text;
    const char *source;
    size_t nodes;
    bool is_data;
    struct error *error;
};

void yaml_node_locate(const struct yaml_node *node, struct error *error)
{
    if (node->line > 0)
        error_add_context(error, "%s:%u:%u", node->source, node->line, node->column);
    else
        error_add_context(error, "%s", node->source);
}

static struct yaml_node position_of(const struct yaml_reader *reader, yaml_mark_t mark)
{
    return (struct yaml_node){
        .source = reader->source,
        .line = (unsigned)mark.line + 1,
        .column = (unsigned)mark.column + 1,
    };
}

/* Returns the rest of the line from `mark`, whose column counts characters rather than bytes. */
static struct slice text_at(const struct yaml_reader *reader, yaml_mark_t mark)
{
    struct slice rest = reader->text, line = {0};
    uint32_t point;

    for (size_t i = 0; i <= mark.line; i++)
        if (!slice_next(&rest, '\n', &line))
            return (struct slice){0};
    for (size_t i = 0; i < mark.column && line.size > 0; i++)
        line = slice_skip(line, utf8_decode(line, &point));
    return line;
}

static int fail_unquoted_star(const struct yaml_reader *reader, yaml_mark_t mark)
{
    struct yaml_node position = position_of(reader, mark);
    struct slice rest = text_at(reader, mark), word = {0};

    slice_next_word(&rest, &word);
    slice_cut(word, ',', &word, NULL);
    slice_cut(word, ']', &word, NULL);
    slice_cut(word, '}', &word, NULL);
    return FAIL_AT(&position, reader->error,
                   "YAML reads a bare * as an alias; write \"%.*s\" in quotes", SLICE_ARGS(word));
}

static int fail_syntax(const struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    struct yaml_node position = position_of(reader, parser->problem_mark);

    if (parser->context && slice_starts_with(text_at(reader, parser->context_mark), "*"))
        return fail_unquoted_star(reader, parser->context_mark);
    if (slice_starts_with(text_at(reader, parser->problem_mark), "\t"))
        return FAIL_AT(&position, reader->error, "YAML takes no tab here; indent with spaces");
    if (parser->error == YAML_READER_ERROR) {
        struct slice before = slice_head(reader->text, parser->problem_offset);
        for (position.line = 1; slice_cut(before, '\n', NULL, &before);)
            position.line++;
        position.column = (unsigned)before.size + 1;
    }
    if (!parser->context)
        return FAIL_AT(&position, reader->error, "this is not valid YAML: %s",
                       parser->problem ? parser->problem : "out of memory");
    return FAIL_AT(&position, reader->error,
                   "this is not valid YAML: %s %s that starts on line %zu", parser->problem,
                   parser->context, parser->context_mark.line + 1);
}

static int next_event(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : fail_syntax(reader);
}

void yaml_release(struct yaml_node **root)
{
    while (*root) {
        struct yaml_node *node = *root;
        *root = node->next;
        yaml_release(&node->key);
        yaml_release(&node->first);
        free(node);
    }
}

static struct yaml_node *make_node(struct yaml_reader *reader, enum yaml_node_kind kind,
                                   struct slice text)
{
    struct yaml_node *node = calloc(1, sizeof(*node) + text.size + 1);
    if (!node)
        return NULL;

    char *copy = (char *)(node + 1);
    text_copy(copy, text.size + 1, text);
    *node = position_of(reader, reader->event.start_mark);
    node->kind = kind;
    node->text = (struct slice){copy, text.size};
    return node;
}

static int read_scalar(struct yaml_reader *reader, struct yaml_node **out)
{
    const yaml_event_t *event = &reader->event;
    struct slice text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    bool quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    bool empty =
        !quoted && (text.size == 0 || slice_is(text, "~") || slice_is_nocase(text, "null"));

    *out = make_node(reader, empty ? NODE_EMPTY : NODE_SCALAR, text);
    if (!*out)
        return FAIL_MEMORY(reader->error);
    if (slice_cut(text, '\0', NULL, NULL))
        return FAIL_AT(*out, reader->error, "this value holds a NUL character");
    /* "!bad.example" looks like a negation, and YAML would silently drop it as a tag. */
    if (event->data.scalar.tag)
        return FAIL_AT(*out, reader->error, "YAML tags (!...) are not supported");
    return 0;
}

static int check_key(const struct yaml_node *map, const struct yaml_node *key, struct error *error)
{
    size_t count = 0;

    if (key->kind != NODE_SCALAR)
        return FAIL_AT(key, error, "a key must be plain text");
    for (const struct yaml_node *member = map->first; member; member = member->next, count++)
        if (slice_equal_nocase(member->key->text, key->text))
            return FAIL_AT(key, error, "'%s' is already set on line %u; join the two",
                           key->text.data, member->key->line);
    return count < MEMBERS_MAX ? 0 : FAIL_AT(key, error, "more than %d keys here", MEMBERS_MAX);
}

static int read_node(struct yaml_reader *reader, unsigned depth, struct yaml_node **out);

static int read_member(struct yaml_reader *reader, unsigned depth, const struct yaml_node *map,
                       struct yaml_node **out)
{
    CLEANUP(yaml_release) struct yaml_node *key = NULL;
    int status = read_node(reader, depth, &key);

    if (status == 0 && !reader->is_data)
        status = check_key(map, key, reader->error);
    if (status == 0)
        status = next_event(reader);
    if (status == 0)
        status = read_node(reader, depth, out);
    if (status == 0) {
        INVARIANT(*out);
        (*out)->key = key;
        key = NULL;
    }
    return status;
}

static int read_collection(struct yaml_reader *reader, enum yaml_node_kind kind, unsigned depth,
                           struct yaml_node **out)
{
    struct yaml_node *node = *out = make_node(reader, kind, SLICE(""));
    if (!node)
        return FAIL_MEMORY(reader->error);
    if (depth == DEPTH_MAX)
        return FAIL_AT(node, reader->error, "this is nested more than %d deep", DEPTH_MAX);

    for (struct yaml_node **next = &node->first;; next = &(*next)->next) {
        int status = next_event(reader);
        if (status < 0 || reader->event.type == YAML_MAPPING_END_EVENT ||
            reader->event.type == YAML_SEQUENCE_END_EVENT)
            return status;
        status = kind == NODE_MAP ? read_member(reader, depth + 1, node, next)
                                  : read_node(reader, depth + 1, next);
        if (status < 0)
            return status;
        INVARIANT(*next);
    }
}

/* Reads the node that starts at the current event. On failure, `*out` may hold a partial tree. */
static int read_node(struct yaml_reader *reader, unsigned depth, struct yaml_node **out)
{
    struct yaml_node position = position_of(reader, reader->event.start_mark);

    if (++reader->nodes > NODES_MAX)
        return FAIL_AT(&position, reader->error, "the file has more than %d values", NODES_MAX);
    switch (reader->event.type) {
    case YAML_SCALAR_EVENT:
        return read_scalar(reader, out);
    case YAML_SEQUENCE_START_EVENT:
        return read_collection(reader, NODE_LIST, depth, out);
    case YAML_MAPPING_START_EVENT:
        return read_collection(reader, NODE_MAP, depth, out);
    default:
        return FAIL_AT(&position, reader->error,
                       "YAML aliases are not supported; write the value out, or put it in quotes");
    }
}

static int read_documents(struct yaml_reader *reader, struct yaml_node **root)
{
    for (;;) {
        int status = next_event(reader);
        if (status < 0 || reader->event.type == YAML_STREAM_END_EVENT)
            return status;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        CLEANUP(yaml_release) struct yaml_node *document = NULL;
        status = next_event(reader);
        if (status == 0)
            status = read_node(reader, 0, &document);
        if (status < 0)
            return status;
        if (document->kind == NODE_EMPTY)
            continue;
        if (*root && !reader->is_data)
            return FAIL_AT(document, reader->error, "a second document starts here; use one");
        document->next = *root;
        *root = document;
        document = NULL;
    }
}

static int parse(struct yaml_reader reader, struct yaml_node **root)
{
    const struct slice text = reader.text;
    struct error *error = reader.error;
    struct yaml_node *parsed = NULL;

    if (!yaml_parser_initialize(&reader.parser))
        return FAIL_MEMORY(error);
    yaml_parser_set_input_string(&reader.parser,
                                 (const unsigned char *)(text.size ? text.data : ""), text.size);

    int status = read_documents(&reader, &parsed);
    if (status == 0 && !parsed && !(parsed = make_node(&reader, NODE_EMPTY, SLICE(""))))
        status = FAIL_MEMORY(error);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    if (status < 0)
        yaml_release(&parsed);
    else
        *root = parsed;
    return status;
}

int yaml_parse(struct slice text, const char *source, struct yaml_node **root, struct error *error)
{
    if (text.size > YAML_SIZE_MAX)
        return FAIL(error, -EFBIG, "%s is larger than %zu MiB", source, YAML_SIZE_MAX / MIB);
    return parse((struct yaml_reader){.text = text, .source = source, .error = error}, root);
}

int yaml_parse_data(struct slice text, const char *source, struct yaml_node **documents,
                    struct error *error)
{
    return parse(
        (struct yaml_reader){.text = text, .source = source, .is_data = true, .error = error},
        documents);
}

const struct yaml_node *yaml_member(const struct yaml_node *map, const char *key)
{
    for (const struct yaml_node *member = map ? map->first : NULL; member; member = member->next)
        if (member->key && slice_is(member->key->text, key))
            return member;
    return NULL;
}

struct slice yaml_member_text(const struct yaml_node *map, const char *key)
{
    const struct yaml_node *member = yaml_member(map, key);
    return member && member->kind == NODE_SCALAR ? member->text : SLICE("");
}
