#include "proxyd/upstream/via_proxy.h"

#include <sys/socket.h>

#include "lib/base/base64.h"

static void add_credentials(const struct flow *flow, struct http_head *request,
                            struct upstream_text *text)
{
    const char *credentials = flow_config(flow)->upstream_proxy.credentials;
    const struct slice scheme = SLICE("Basic ");

    slice_copy(scheme, text->credentials, scheme.size);
    if (credentials[0] && base64_encode(slice_of(credentials), text->credentials + scheme.size,
                                        sizeof(text->credentials) - scheme.size)) {
        request->fields.count = MIN(request->fields.count, (size_t)HTTP_FIELDS_MAX - 1);
        http_field_add(&request->fields, "Proxy-Authorization", slice_of(text->credentials));
    }
}

/* The URL holds what was judged, which under an address rule is not what Host says. */
int upstream_address_request(const struct flow *flow, struct http_head *request,
                             struct upstream_text *text)
{
    text->url = BUFFER_UP_TO(2 * HTTP_HEAD_MAX);
    buffer_format(&text->url, "http://%s", authority_format(&flow->target, 80).text);
    if (!slice_is(request->target, "*"))
        buffer_add(&text->url, request->target);
    request->target = buffer_slice(&text->url);
    add_credentials(flow, request, text);
    return text->url.failed ? -ENOMEM : 0;
}

/* Returns the answer's status, once it is whole. */
static int read_answer(struct handshake *handshake)
{
    const int fd = handshake->flow->origin.watch.fd;
    const size_t known = buffer_size(&handshake->input);
    char bytes[4 * KIB];
    ssize_t seen = recv(fd, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT);
    struct http_head head;

    if (seen <= 0)
        return seen == 0 ? -EPIPE : errno_code();
    buffer_add(&handshake->input, (struct slice){bytes, (size_t)seen});

    struct slice input = buffer_slice(&handshake->input);
    int size = handshake->input.failed ? -EMSGSIZE : http_head_size(input, &handshake->scanned);
    size_t taken = size > 0 ? (size_t)size - known : (size_t)seen;
    if (recv(fd, bytes, taken, MSG_DONTWAIT) != (ssize_t)taken)
        return -EIO;
    if (size < 0)
        return size;
    return http_parse_response(slice_head(input, (size_t)size), &head) < 0 ? -EBADMSG
                                                                           : (int)head.status;
}

static void on_ready(void *owner, unsigned ready)
{
    struct handshake *handshake = owner;
    struct stream *proxy = &handshake->flow->origin;
    int status = stream_flush(proxy, &handshake->output);

    (void)ready;
    stream_want(proxy, status == 0 ? WATCH_READ : WATCH_WRITE);
    if (status == 0)
        status = read_answer(handshake);
    if (status == -EAGAIN)
        return;
    stream_want(proxy, 0);
    handshake->handler(handshake->owner,
                       status / 100 == 2 ? REASON_NONE : REASON_UPSTREAM_PROXY_FAILED);
}

void handshake_start(struct handshake *handshake, struct flow *flow, dial_handler *handler,
                     void *owner)
{
    const struct authority_text target = authority_format(&flow->target, 0);
    struct upstream_text text;
    struct http_head request = {.method = SLICE("CONNECT"),
                                .target = slice_of(target.text),
                                .authority = slice_of(target.text),
                                .keep_alive = true};

    *handshake = (struct handshake){flow, handler, owner, .output = BUFFER_UP_TO(4 * KIB),
                                    .input = BUFFER_UP_TO(HTTP_HEAD_MAX)};
    add_credentials(flow, &request, &text);
    http_write_request(&request, &handshake->output);
    stream_hand_over(&flow->origin, on_ready, handshake);
    stream_want(&flow->origin, WATCH_WRITE);
}

void handshake_stop(struct handshake *handshake)
{
    buffer_free(&handshake->output);
    buffer_free(&handshake->input);
}
