#include "proxyd/listen/proxy_listener.h"

#include "lib/base/base64.h"
#include "lib/base/file.h"
#include "lib/http/head.h"
#include "lib/net/socks.h"
#include "proxyd/core/refusal.h"
#include "proxyd/sniff/socks.h"
#include "proxyd/http/session.h"

#define READ_SIZE (16 * KIB)

enum {
    /* Past this the oldest makes way, so that the silent cannot keep others out. */
    VISITORS_MAX = 256,
    CHALLENGES_MAX = 4,
};

struct visitor {
    struct list link;
    struct proxy *proxy;
    struct stream stream;
    struct timer deadline;
    struct address address;
    struct buffer input;
    size_t scanned;
    uint64_t unread_body; /* of a request that was challenged */
    unsigned challenges;
    bool awaits_password;
};

/* What each reader below comes to. */
enum progress {
    WAIT,
    GO_ON,
    LEAVE, /* it is a flow now, or has been turned away */
};

static void destroy(void *owner)
{
    struct visitor *visitor = owner;

    list_remove(&visitor->link);
    visitor->proxy->visitor_count--;
    stream_close(&visitor->stream);
    timer_stop(&visitor->deadline);
    buffer_free(&visitor->input);
    free(visitor);
}

static struct sandbox *as_sandbox(struct member *member)
{
    return member ? CONTAINER_OF(member, struct sandbox, member) : NULL;
}

static struct sandbox *by_token(struct proxy *proxy, struct slice user, struct slice password)
{
    return as_sandbox(roster_find_token(&proxy->roster, password.size > 0 ? password : user));
}

static struct sandbox *by_address(const struct visitor *visitor)
{
    return as_sandbox(roster_find_source(&visitor->proxy->roster, &visitor->address));
}

struct sandbox *doorman_identify(struct proxy *proxy, struct slice credentials)
{
    struct slice user = {0}, password = {0};
    char decoded[512];

    if (slice_strip_prefix_nocase(&credentials, "Bearer "))
        return by_token(proxy, slice_trim(credentials), password);
    if (!slice_strip_prefix_nocase(&credentials, "Basic ") ||
        !base64_decode_text(slice_trim(credentials), decoded, sizeof(decoded)) ||
        !slice_cut(slice_of(decoded), ':', &user, &password))
        return NULL;
    return by_token(proxy, user, password);
}

/* Each is small, and the first in its direction, so it fits the socket's buffer. */
static bool say(struct visitor *visitor, struct slice bytes)
{
    return stream_write(&visitor->stream, bytes) == (ssize_t)bytes.size;
}

static void record_stranger(const struct visitor *visitor, const char *protocol)
{
    struct record record;

    record_begin(&record, RECORD_CONNECT, NULL);
    record_add_text(&record, FIELD_CLIENT, address_format(&visitor->address).text);
    record_add_verdict(&record, VERDICT_DENY, REASON_UNKNOWN_CLIENT);
    record_add_text(&record, FIELD_PROTOCOL, protocol);
    recorder_fold(&visitor->proxy->worker.recorder, &record);
}

static enum progress admit(struct visitor *visitor, struct sandbox *sandbox,
                           void (*begin)(struct flow *flow))
{
    struct flow *flow = flow_new(&(struct flow){
        .sandbox = sandbox, .protocol = "tcp", .from_door = true, .client = visitor->address});

    if (!flow)
        return LEAVE;
    watch_stop(&visitor->stream.watch);
    stream_open(&flow->guest, visitor->proxy->worker.loop, visitor->stream.watch.fd, NULL, NULL);
    flow_charge(flow, &flow->guest.watch);
    socket_memory_join(&flow->guest.memory, &flow->sandbox->sockets, flow->guest.watch.fd);
    buffer_add(&flow->unsent, buffer_slice(&visitor->input));
    begin(flow);
    return LEAVE;
}

static enum progress read_socks(struct visitor *visitor)
{
    struct slice rest = buffer_slice(&visitor->input), user, password;
    bool no_password = false, has_password = false;
    int status = visitor->awaits_password ? socks_read_password(&rest, &user, &password)
                                          : socks_read_offer(&rest, &no_password, &has_password);

    if (status < 0)
        return status == -EAGAIN ? WAIT : LEAVE;

    struct sandbox *sandbox = visitor->awaits_password ? by_token(visitor->proxy, user, password)
                              : no_password            ? by_address(visitor)
                                                       : NULL;
    buffer_consume(&visitor->input, buffer_size(&visitor->input) - rest.size);
    if (has_password) {
        visitor->awaits_password = true;
        return say(visitor, SOCKS_USE_PASSWORD) ? GO_ON : LEAVE;
    }
    if (sandbox)
        return say(visitor, visitor->awaits_password ? SOCKS_PASSWORD_GOOD : SOCKS_USE_NO_PASSWORD)
                   ? admit(visitor, sandbox, socks_begin)
                   : LEAVE;
    record_stranger(visitor, "socks");
    say(visitor, visitor->awaits_password ? SOCKS_PASSWORD_BAD : SOCKS_NO_METHOD);
    return LEAVE;
}

/* Many clients send their credentials only after this, and on the same connection. */
static enum progress challenge(struct visitor *visitor, const struct http_head *request,
                               size_t size)
{
    bool stays = (request->keep_alive || slice_is(request->method, "CONNECT")) &&
                 !request->chunked && ++visitor->challenges < CHALLENGES_MAX;
    struct http_head response = {.status = 407,
                                 .phrase = SLICE("Postern needs a token (unknown_client)"),
                                 .has_length = true,
                                 .keep_alive = stays,
                                 .is_old_version = request->is_old_version};
    char storage[512];
    struct buffer text = BUFFER_IN(storage);

    record_stranger(visitor, "http");
    http_field_add(&response.fields, "Proxy-Authenticate", SLICE(REFUSAL_CHALLENGE));
    http_write_response(&response, &text);
    visitor->unread_body = size + request->length;
    visitor->scanned = 0;
    return say(visitor, buffer_slice(&text)) && stays ? GO_ON : LEAVE;
}

static enum progress read_http(struct visitor *visitor)
{
    size_t skipped = MIN(visitor->unread_body, buffer_size(&visitor->input));
    struct http_head request;

    buffer_consume(&visitor->input, skipped);
    visitor->unread_body -= skipped;

    struct slice input = buffer_slice(&visitor->input);
    int size = http_head_size(input, &visitor->scanned);
    if (size == -EAGAIN)
        return WAIT;

    bool parsed = size > 0 && http_parse_request(slice_head(input, (size_t)size), &request) == 0;
    struct sandbox *sandbox = parsed && request.proxy_credentials.data
                                  ? doorman_identify(visitor->proxy, request.proxy_credentials)
                                  : by_address(visitor);
    if (sandbox)
        return admit(visitor, sandbox, web_start);
    if (parsed)
        return challenge(visitor, &request, (size_t)size);
    say(visitor,
        SLICE("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"));
    return LEAVE;
}

static bool speaks_socks(const struct visitor *visitor)
{
    return visitor->awaits_password ||
           (visitor->challenges == 0 && slice_starts_with(buffer_slice(&visitor->input), "\x05"));
}

static void on_ready(void *owner, unsigned ready)
{
    struct visitor *visitor = owner;
    ssize_t got = stream_read(&visitor->stream, &visitor->input, READ_SIZE);
    enum progress progress = got > 0 ? GO_ON : got == -EAGAIN ? WAIT : LEAVE;

    (void)ready;
    while (progress == GO_ON)
        progress = speaks_socks(visitor) ? read_socks(visitor) : read_http(visitor);
    if (progress == LEAVE)
        destroy(visitor);
}

static void on_accept(void *owner, int fd)
{
    struct proxy *proxy = owner;
    struct visitor *visitor = calloc(1, sizeof(*visitor));
    union socket_address peer = {0};

    if (!visitor || getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0 ||
        address_from_socket(&peer.any, &visitor->address) < 0) {
        free(visitor);
        fd_close(&fd);
        return;
    }
    if (proxy->visitor_count == VISITORS_MAX)
        destroy(CONTAINER_OF(list_first(&proxy->visitors), struct visitor, link));
    visitor->proxy = proxy;
    visitor->input = BUFFER_UP_TO(HTTP_HEAD_MAX + READ_SIZE);
    list_append(&proxy->visitors, &visitor->link);
    proxy->visitor_count++;
    timer_init(&visitor->deadline, proxy->worker.loop, destroy, visitor);
    timer_start(&visitor->deadline, proxy->worker.settings->config.timeouts.greeting_ms);
    stream_open(&visitor->stream, proxy->worker.loop, fd, on_ready, visitor);
    stream_want(&visitor->stream, WATCH_READ);
    on_ready(visitor, WATCH_READ); /* it has often spoken already */
}

void doorman_open(struct proxy *proxy, int listener)
{
    acceptor_open(&proxy->door, proxy->worker.loop, listener, on_accept, proxy);
}
