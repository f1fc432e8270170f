#include "pkgcache/index/json_walk.h"

#include <yajl/yajl_parse.h>

#define TOKEN_MAX (8 * MIB) /* yajl holds each token in memory */

enum {
    DEPTH_MAX = 256
};

struct json_walker {
    const struct json_walk *walk;
    yajl_handle parser;
    size_t unparsed; /* bytes since the last token */
    const char *problem;
    unsigned depth, dropped_depth; /* `dropped_depth` is 0 unless a value is being skipped */
    struct {
        bool is_object, has_members;
    } levels[DEPTH_MAX];
    struct buffer key;
    struct json_step step;
    char keys[WALK_KEYS_MAX][WALK_KEY_MAX];
};

bool json_step_is_at(const struct json_step *step, const char *keys)
{
    unsigned depth = 0;

    for (; *keys && depth < step->depth; depth++) {
        const struct slice key = {keys, strcspn(keys, " ")};
        if (keys[0] != '*' && !slice_equal(key, step->keys[depth]))
            return false;
        keys += key.size + (keys[key.size] == ' ');
    }
    return !*keys && depth == step->depth;
}

static bool visit(struct json_walker *walker, enum json_step_kind kind, struct slice text)
{
    walker->step.kind = kind;
    walker->step.depth = walker->depth;
    walker->step.text = text;
    return walker->depth > WALK_KEYS_MAX ||
           walker->walk->visit(walker->walk->context, &walker->step);
}

static struct buffer *output_of(const struct json_walker *walker)
{
    const struct json_walk *walk = walker->walk;
    return walk->out && walker->depth >= walk->out_depth ? &walk->out->text : NULL;
}

static void write_separator_and_key(struct json_walker *walker, struct buffer *out)
{
    if (walker->depth == walker->walk->out_depth)
        return;
    if (walker->levels[walker->depth - 1].has_members)
        buffer_add(out, SLICE(","));
    walker->levels[walker->depth - 1].has_members = true;
    if (walker->levels[walker->depth - 1].is_object) {
        buffer_add_json_string(out, buffer_slice(&walker->key));
        buffer_add(out, SLICE(":"));
    }
}

static int on_scalar(struct json_walker *walker, enum json_step_kind kind, struct slice text)
{
    struct buffer *out = output_of(walker);

    walker->unparsed = 0;
    if (walker->depth == 0)
        walker->problem = "it is not an object";
    if (walker->problem || walker->dropped_depth || !visit(walker, kind, text) || !out)
        return !walker->problem;
    write_separator_and_key(walker, out);
    (kind == STEP_STRING ? buffer_add_json_string : buffer_add)(out, walker->step.text);
    return true;
}

static int on_open(struct json_walker *walker, bool is_object)
{
    struct buffer *out = output_of(walker);

    walker->unparsed = 0;
    if (walker->depth == DEPTH_MAX || (walker->depth == 0 && !is_object)) {
        walker->problem = walker->depth ? "it is nested too deep" : "it is not an object";
        return false;
    }
    if (!walker->dropped_depth && !visit(walker, STEP_OPEN, SLICE("")))
        walker->dropped_depth = walker->depth + 1;
    if (!walker->dropped_depth && out) {
        write_separator_and_key(walker, out);
        buffer_add_text(out, is_object ? "{" : "[");
    }
    if (walker->depth < WALK_KEYS_MAX)
        walker->step.keys[walker->depth] = SLICE("");
    walker->levels[walker->depth].is_object = is_object;
    walker->levels[walker->depth++].has_members = false;
    return true;
}

static int on_close(void *context)
{
    struct json_walker *walker = context;
    const bool is_dropped = walker->dropped_depth > 0;

    walker->unparsed = 0;
    if (walker->dropped_depth == walker->depth--)
        walker->dropped_depth = 0;
    if (is_dropped)
        return true;
    visit(walker, STEP_CLOSE, SLICE(""));

    struct buffer *out = output_of(walker);
    if (out && walker->step.text.size > 0 && walker->levels[walker->depth].has_members)
        buffer_add(out, SLICE(","));
    if (out) {
        buffer_add(out, walker->step.text);
        buffer_add_text(out, walker->levels[walker->depth].is_object ? "}" : "]");
    }
    return true;
}

static int on_key(void *context, const unsigned char *data, size_t size)
{
    struct json_walker *walker = context;
    const struct slice key = {(const char *)data, size},
                       kept = size < WALK_KEY_MAX ? key : SLICE("");
    const unsigned level = walker->depth - 1;

    walker->unparsed = 0;
    if (walker->dropped_depth)
        return true;
    if (level < WALK_KEYS_MAX) {
        slice_copy(kept, walker->keys[level], WALK_KEY_MAX);
        walker->step.keys[level] = (struct slice){walker->keys[level], kept.size};
    }
    buffer_clear(&walker->key);
    buffer_add(&walker->key, walker->walk->out ? key : SLICE(""));
    return !walker->key.failed;
}

static int on_null(void *walker)
{
    return on_scalar(walker, STEP_LITERAL, SLICE("null"));
}

static int on_boolean(void *walker, int value)
{
    return on_scalar(walker, STEP_LITERAL, slice_of(value ? "true" : "false"));
}

static int on_number(void *walker, const char *data, size_t size)
{
    return on_scalar(walker, STEP_LITERAL, (struct slice){data, size});
}

static int on_string(void *walker, const unsigned char *data, size_t size)
{
    return on_scalar(walker, STEP_STRING, (struct slice){(const char *)data, size});
}

static int on_object(void *walker)
{
    return on_open(walker, true);
}

static int on_array(void *walker)
{
    return on_open(walker, false);
}

static int parse_piece(void *context, struct slice piece, struct error *error)
{
    struct json_walker *walker = context;

    walker->unparsed += piece.size;
    if (walker->unparsed > TOKEN_MAX)
        return FAIL(error, -EFBIG, "a value in the index is longer than %zu MiB", TOKEN_MAX / MIB);
    if ((piece.size > 0 ? yajl_parse(walker->parser, (const unsigned char *)piece.data, piece.size)
                        : yajl_complete_parse(walker->parser)) != yajl_status_ok)
        return FAIL(error, -EBADMSG, "the index cannot be read: %s",
                    walker->problem ? walker->problem : "it is not valid JSON");
    return !walker->walk->out || sink_drain(walker->walk->out)
               ? 0
               : FAIL(error, -EFBIG, "the index is too large");
}

int json_walk_run(struct index_source *source, const struct json_walk *walk, struct error *error)
{
    static const yajl_callbacks callbacks = {on_null,   on_boolean, NULL,      NULL,
                                             on_number, on_string,  on_object, on_key,
                                             on_close,  on_array,   on_close};
    struct json_walker walker = {.walk = walk, .key = BUFFER_UP_TO(2 * TOKEN_MAX)};

    if (!(walker.parser = yajl_alloc(&callbacks, NULL, &walker)))
        return FAIL_MEMORY(error);
    /* buffer_add_json_string() repairs bad UTF-8 on output */
    yajl_config(walker.parser, yajl_dont_validate_strings, 1);

    int status = source_read(source, walk->may_be_compressed, parse_piece, &walker, error);
    yajl_free(walker.parser);
    buffer_free(&walker.key);
    return status;
}
