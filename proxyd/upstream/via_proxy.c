#include "proxyd/upstream/via_proxy.h"

#include <sys/socket.h>

#include "lib/formats/base64.h"

static void add_credentials(struct proxied_request *storage, const struct upstream_proxy *proxy,
                            struct http_head *request)
{
    const struct slice scheme = SLICE("Basic ");

    slice_copy(scheme, storage->credentials, scheme.size);
    if (proxy->credentials[0] &&
        base64_encode(slice_of(proxy->credentials), storage->credentials + scheme.size,
                      sizeof(storage->credentials) - scheme.size)) {
        http_field_add(&request->fields, "Proxy-Authorization", slice_of(storage->credentials));
    }
}

/* The URL names the target that the policy allowed. Under an address rule, Host may differ. */
int proxied_request_rewrite(struct proxied_request *storage, const struct upstream_proxy *proxy,
                            const struct authority *target, struct http_head *request)
{
    storage->url = BUFFER_UP_TO(2 * HTTP_HEAD_MAX);
    buffer_format(&storage->url, "http://%s", authority_format(target, 80).text);
    if (!slice_is(request->target, "*"))
        buffer_add(&storage->url, request->target);
    request->target = buffer_slice(&storage->url);
    add_credentials(storage, proxy, request);
    return storage->url.failed ? -ENOMEM : 0;
}

/* Peeks, then consumes only the response's head. Fails with -EAGAIN until the head is complete. */
static int read_response(struct proxy_handshake *handshake)
{
    const int fd = handshake->stream->watch.fd;
    const size_t earlier = buffer_size(&handshake->input);
    char bytes[4 * KIB];
    const ssize_t peeked = recv(fd, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT);
    struct http_head head;

    if (peeked <= 0)
        return peeked == 0 ? -EPIPE : errno_code();
    buffer_add(&handshake->input, (struct slice){bytes, (size_t)peeked});

    const struct slice input = buffer_slice(&handshake->input);
    const int size =
        handshake->input.failed ? -EMSGSIZE : http_head_size(input, &handshake->scanned);
    const size_t consumed = size > 0 ? (size_t)size - earlier : (size_t)peeked;
    if (recv(fd, bytes, consumed, MSG_DONTWAIT) != (ssize_t)consumed)
        return -EIO;
    if (size < 0)
        return size;
    if (http_parse_response(slice_head(input, (size_t)size), &head) < 0)
        return -EBADMSG;
    return head.status / 100 == 2 ? 0 : -ECONNREFUSED;
}

static void on_ready(void *owner, unsigned ready)
{
    struct proxy_handshake *handshake = owner;
    int status = stream_flush(handshake->stream, &handshake->output);

    (void)ready;
    stream_want(handshake->stream, status == 0 ? WATCH_READ : WATCH_WRITE);
    if (status == 0)
        status = read_response(handshake);
    if (status == -EAGAIN)
        return;
    stream_want(handshake->stream, 0);
    handshake->handler(handshake->owner, status);
}

void proxy_handshake_start(struct proxy_handshake *handshake, struct stream *stream,
                           const struct upstream_proxy *proxy, const struct authority *target,
                           proxy_handshake_handler *handler, void *owner)
{
    const struct authority_text authority = authority_format(target, 0);
    struct proxied_request storage;
    struct http_head request = {.method = SLICE("CONNECT"),
                                .target = slice_of(authority.text),
                                .authority = slice_of(authority.text),
                                .keep_alive = true};

    *handshake = (struct proxy_handshake){stream, handler, owner, .output = BUFFER_UP_TO(4 * KIB),
                                          .input = BUFFER_UP_TO(HTTP_HEAD_MAX)};
    add_credentials(&storage, proxy, &request);
    http_write_request(&request, &handshake->output);
    stream_set_handler(stream, on_ready, handshake);
    stream_want(stream, WATCH_WRITE);
}

void proxy_handshake_stop(struct proxy_handshake *handshake)
{
    buffer_free(&handshake->output);
    buffer_free(&handshake->input);
}
