#include "lib/ipc/exec.h"

#include "lib/base/text.h"

static int encode_terminal(const json_t *terminal, struct buffer *out, struct error *error)
{
    const json_t *streams = json_object_get(terminal, "streams"), *stream;
    uint64_t rows = json_count(terminal, "rows"), columns = json_count(terminal, "columns");
    bool wanted = terminal && !json_is_null(terminal);
    bool valid = (!wanted || json_is_object(terminal)) && (!streams || json_is_array(streams)) &&
                 rows <= UINT16_MAX && columns <= UINT16_MAX;
    unsigned bits = wanted && !streams ? 07 : 0;
    size_t i;

    json_array_foreach(streams, i, stream) {
        json_int_t number = json_is_integer(stream) ? json_integer_value(stream) : -1;
        valid &= number >= 0 && number <= 2;
        bits |= valid ? 1U << number : 0;
    }
    if (!valid)
        return FAIL(
            error, -EINVAL,
            "terminal must be like {\"rows\": 24, \"columns\": 80, \"streams\": [0, 1, 2]}");
    buffer_add_integer(out, bits, 1);
    buffer_add_integer(out, rows, 2);
    buffer_add_integer(out, columns, 2);
    return 0;
}

static int encode_text(const json_t *request, const char *key, struct buffer *out,
                       struct error *error)
{
    const json_t *value = json_object_get(request, key);

    if (value && !json_is_null(value) && !json_is_string(value))
        return FAIL(error, -EINVAL, "%s must be a string", key);
    buffer_add_prefixed(out, json_slice(value), 4);
    return 0;
}

static void add_list(struct buffer *out, const struct buffer *items)
{
    out->failed |= items->failed;
    buffer_add_prefixed(out, buffer_slice(items), 4);
}

static int encode_command(const json_t *command, struct buffer *out, struct error *error)
{
    CLEANUP(buffer_free) struct buffer items = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    bool valid = json_array_size(command) > 0;
    const json_t *word;
    size_t i;

    json_array_foreach(command, i, word) {
        valid &= json_is_string(word);
        buffer_add(&items, json_slice(word));
        buffer_add_integer(&items, 0, 1);
    }
    add_list(out, &items);
    return valid ? 0 : FAIL(error, -EINVAL, "command must be an array of one or more strings");
}

static int encode_environment(json_t *environment, struct buffer *out, struct error *error)
{
    CLEANUP(buffer_free) struct buffer items = BUFFER_UP_TO(EXEC_ENCODED_MAX);
    bool valid = !environment || json_is_null(environment) || json_is_object(environment);
    const char *name;
    json_t *value;

    json_object_foreach(environment, name, value) {
        valid &= name[0] != '\0' && !strchr(name, '=') && json_is_string(value);
        buffer_format(&items, "%s=%.*s", name, SLICE_ARGS(json_slice(value)));
        buffer_add_integer(&items, 0, 1);
    }
    add_list(out, &items);
    return valid ? 0 : FAIL(error, -EINVAL, "env must map names, which hold no '=', to strings");
}

int exec_encode(const json_t *request, struct buffer *out, struct error *error)
{
    if (encode_terminal(json_object_get(request, "terminal"), out, error) < 0 ||
        encode_text(request, "user", out, error) < 0 ||
        encode_text(request, "workdir", out, error) < 0 ||
        encode_command(json_object_get(request, "command"), out, error) < 0 ||
        encode_environment(json_object_get(request, "env"), out, error) < 0)
        return -EINVAL;
    if (out->failed)
        return FAIL(error, -E2BIG, "a command and its variables may have up to %zu KiB",
                    EXEC_ENCODED_MAX / KIB);
    return 0;
}

const char *exec_outcome(const struct exec_message *report)
{
    return report->reason != REASON_NONE ? reason_describe(report->reason)->code
           : report->signal              ? "signal"
                                         : "exit";
}

json_t *exec_describe_end(const struct exec_message *report)
{
    char detail[sizeof(report->detail)];

    text_copy_printable(detail, sizeof(detail), slice_of(report->detail));
    return json_pack(
        "{ss so? so? so? sb sb sI sI}", "outcome", exec_outcome(report), "status",
        report->status < 0 ? NULL : json_integer(report->status), "signal",
        report->signal ? json_integer(report->signal) : NULL, "detail",
        report->reason == REASON_NONE
            ? NULL
            : json_sprintf("%s%s%s", reason_describe(report->reason)->meaning,
                           detail[0] ? ": " : "", detail),
        "partial", report->status < 0 || report->signal || report->reason != REASON_NONE,
        "truncated", report->kept[0] < report->sizes[0] || report->kept[1] < report->sizes[1],
        "stdout_size", (json_int_t)report->sizes[0], "stderr_size", (json_int_t)report->sizes[1]);
}

void exec_send_data(struct websocket *socket, unsigned descriptor, struct slice data)
{
    char storage[1 + EXEC_DATA_MAX];
    struct buffer message = BUFFER_IN(storage);

    buffer_add_integer(&message, descriptor, 1);
    buffer_add(&message, data);
    INVARIANT(!message.failed);
    websocket_send(socket, false, buffer_slice(&message));
}

void exec_send_event(struct websocket *socket, json_t *event)
{
    CLEANUP(free_pointer) char *text = json_dumps(event, JSON_COMPACT);

    json_decref(event);
    socket->output.failed |= !text;
    websocket_send(socket, true, slice_of(text));
}
