#include "cli/client.h"

#include <sys/socket.h>
#include <unistd.h>

#include "cli/gateway.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/http/websocket.h"
#include "lib/net/authority.h"

#define READ_SIZE (64 * KIB)
#define BODY_MAX (256 * MIB)

enum {
    TRIES_MAX = 20,
    RETRY_US = 50000,
};

void response_release(struct response *response)
{
    fd_close(&response->fd);
    buffer_free(&response->input);
    buffer_free(&response->body);
}

static int describe_failure(int code, struct error *error)
{
    if (code == -EPIPE || code == -ECONNRESET)
        return FAIL(error, -ECONNRESET, "the gateway closed the connection before it had answered");
    return FAIL_CAUSE(error, code, "cannot talk to the gateway");
}

static int read_more(struct response *response)
{
    char *room = buffer_reserve(&response->input, READ_SIZE);
    ssize_t got = room ? read(response->fd, room, READ_SIZE) : 0;

    if (!room)
        return -ENOMEM;
    if (got <= 0)
        return got == 0 ? -EPIPE : errno_code();
    buffer_commit(&response->input, (size_t)got);
    return 0;
}

static int send_all(int fd, struct buffer *text)
{
    for (ssize_t sent; buffer_size(text) > 0; buffer_consume(text, (size_t)sent))
        if ((sent = send(fd, buffer_slice(text).data, buffer_size(text), MSG_NOSIGNAL)) < 0)
            return errno_code();
    return text->failed ? -ENOMEM : 0;
}

static int send_upload(int fd, int file, struct buffer *text)
{
    char piece[READ_SIZE];
    int status = 0;

    for (ssize_t got = 1; status == 0 && got > 0; status = send_all(fd, text)) {
        if ((got = read(file, piece, sizeof(piece))) < 0)
            return errno_code();
        if (got > 0)
            http_write_chunk((struct slice){piece, (size_t)got}, text);
        else
            http_write_last_chunk(NULL, text);
    }
    return status;
}

static int send_request(int fd, const struct request *request)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(BODY_MAX);
    CLEANUP(free_pointer)
    char *body = json_dumps(request->body, JSON_COMPACT | JSON_REAL_PRECISION(12));
    struct websocket_token key = websocket_new_key();
    struct http_head head = {
        .method = slice_of(request->method),
        .target = slice_of(request->target),
        .authority = SLICE("postern"),
        .has_length = body != NULL,
        .length = slice_of(body).size,
        .chunked = request->upload != NULL,
        .keep_alive = true,
    };

    if (body)
        http_field_add(&head.fields, "Content-Type", SLICE("application/json"));
    if (request->upgrades) {
        head.upgrade = SLICE("websocket");
        http_field_add(&head.fields, "Sec-WebSocket-Key", slice_of(key.text));
        http_field_add(&head.fields, "Sec-WebSocket-Version", SLICE("13"));
    }
    http_write_request(&head, &text);
    buffer_add_text(&text, body ? body : "");
    if (text.failed || (request->body && !body))
        return -ENOMEM;
    return request->upload ? send_upload(fd, *request->upload, &text) : send_all(fd, &text);
}

/* Returns the status. */
static int read_head(struct response *response, const struct request *request)
{
    struct http_head head;
    size_t scanned = 0;
    int size;

    while ((size = http_head_size(buffer_slice(&response->input), &scanned)) == -EAGAIN) {
        int status = read_more(response);
        if (status < 0)
            return status;
    }
    if (size < 0 ||
        http_parse_response(slice_head(buffer_slice(&response->input), (size_t)size), &head) < 0)
        return -EBADMSG;
    response->framing = http_body_of_response(&head, slice_of(request->method));
    buffer_consume(&response->input, (size_t)size);
    return (int)head.status;
}

static int read_piece(struct response *response)
{
    struct slice input = buffer_slice(&response->input), rest = input, data;
    int piece = http_body_next(&response->framing, &rest, &data);

    if (piece == HTTP_PIECE_DATA)
        buffer_add(&response->body, data);
    buffer_consume(&response->input, input.size - rest.size);
    response->ended = piece == HTTP_PIECE_END;
    if (response->body.failed)
        return -ENOMEM;
    return piece == HTTP_PIECE_NONE ? read_more(response) : MIN(piece, 0);
}

int response_next_line(struct response *response, struct slice *line, struct error *error)
{
    buffer_consume(&response->body, response->line_size);
    response->line_size = 0;
    while (!slice_cut(buffer_slice(&response->body), '\n', line, NULL)) {
        if (response->ended)
            return 0;

        int status = read_piece(response);
        if (status < 0)
            return describe_failure(status, error);
    }
    response->line_size = line->size + 1;
    return 1;
}

int response_next_piece(struct response *response, struct slice *piece, struct error *error)
{
    buffer_clear(&response->body);

    int status = read_piece(response);
    *piece = buffer_slice(&response->body);
    return status < 0 ? describe_failure(status, error) : 0;
}

int response_read_json(struct response *response, json_t **value, struct error *error)
{
    struct slice line;
    int status = response_next_line(response, &line, error);

    *value = status > 0 ? json_parse(line, NULL) : NULL;
    return status > 0 && !*value ? describe_failure(-EBADMSG, error) : MIN(status, 0);
}

static int read_problem(struct response *response, struct error *error)
{
    CLEANUP(json_release) json_t *problem = NULL;
    int status = response_read_json(response, &problem, error);

    if (status < 0)
        return status;
    TEXT_COPY(response->code, slice_of(json_text(problem, "code")));
    return FAIL(error, strcmp(json_text(problem, "fault"), "user") == 0 ? -EINVAL : -EIO, "%s (%s)",
                json_text(problem, "detail"), response->code);
}

static int try_once(struct invocation *invocation, const struct request *request,
                    struct response *response, struct error *error)
{
    response_release(response);
    *response = (struct response){
        .fd = gateway_reach(invocation, error),
        .input = BUFFER_UP_TO(BODY_MAX),
        .body = BUFFER_UP_TO(BODY_MAX),
    };
    if (response->fd < 0)
        return response->fd;

    /* A refusal may have come before the gateway stopped reading. */
    int status = send_request(response->fd, request);
    if (status == 0 || status == -EPIPE || status == -ECONNRESET)
        status = read_head(response, request);
    if (status < 0)
        return describe_failure(status, error);
    response->status = (unsigned)status;
    return status >= 300 ? read_problem(response, error) : 0;
}

int client_open(struct invocation *invocation, const struct request *request,
                struct response *response, struct error *error)
{
    int status = try_once(invocation, request, response, error);

    for (unsigned tries = 1;
         status == -ECONNRESET && !request->upload && !request->once && tries < TRIES_MAX;
         tries++) {
        usleep(RETRY_US);
        status = try_once(invocation, request, response, error);
    }
    return status;
}

int client_call(struct invocation *invocation, const struct request *request, json_t **reply,
                struct error *error)
{
    CLEANUP(response_release) struct response response = RESPONSE_NONE;
    int status = client_open(invocation, request, &response, error);

    return status < 0 || !reply ? status : response_read_json(&response, reply, error);
}

int client_get(struct invocation *invocation, const char *target, json_t **reply,
               struct error *error)
{
    return client_call(invocation, &(struct request){"GET", .target = target}, reply, error);
}

int client_delete(struct invocation *invocation, const char *target, struct error *error)
{
    return client_call(invocation, &(struct request){"DELETE", .target = target}, NULL, error);
}

struct target client_target(const char *collection, const char *name, const char *rest)
{
    struct target target;
    struct buffer text = BUFFER_IN(target.text);

    buffer_add_text(&text, collection);
    url_encode(&text, slice_head(slice_of(name), TARGET_NAME_MAX), "");
    buffer_add_text(&text, rest);
    INVARIANT(buffer_text(&text));
    return target;
}

int client_remove(struct invocation *invocation, const char *name, bool releases,
                  struct error *error)
{
    struct target target = client_sandbox_target(name, releases ? "?release=true" : "");
    return client_delete(invocation, target.text, error);
}
