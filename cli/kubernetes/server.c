#include "cli/kubernetes/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <signal.h>

enum {
    HEAD_SIZE_MAX = 16 * 1024,
    IDLE_SECONDS_MAX = 120 /* above the API server's own, so that it is the one to close */
};
#define RESPONSE_SIZE_MAX (32 * MIB)

static void on_request(struct evhttp_request *request, void *owner)
{
    const struct small_server *server = owner;
    CLEANUP(buffer_free) struct buffer response = BUFFER_UP_TO(RESPONSE_SIZE_MAX);
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    const struct slice body = {(char *)evbuffer_pullup(input, -1), evbuffer_get_length(input)};
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const int status = server->answer(server->owner, slice_of(path), body, &response);

    if (!buffer_text(&response) ||
        evbuffer_add(evhttp_request_get_output_buffer(request), buffer_text(&response),
                     buffer_size(&response)) < 0) {
        evhttp_send_error(request, HTTP_INTERNAL, NULL);
        return;
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      status == HTTP_OK ? server->content_type : "text/plain");
    evhttp_send_reply(request, status, NULL, NULL);
}

static struct bufferevent *new_tls_stream(struct event_base *loop, void *tls)
{
    return bufferevent_openssl_socket_new(loop, -1, SSL_new(tls), BUFFEREVENT_SSL_ACCEPTING,
                                          BEV_OPT_CLOSE_ON_FREE);
}

static void on_terminate(evutil_socket_t number, short events, void *loop)
{
    (void)number;
    (void)events;
    event_base_loopexit(loop, NULL);
}

static struct evconnlistener *listen_at(struct event_base *loop, const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    const unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_REUSEABLE | LEV_OPT_REUSEABLE_PORT;
    struct addrinfo *found;

    errno = EINVAL;
    if (getaddrinfo(host, port, &hints, &found) != 0)
        return NULL;

    struct evconnlistener *listener = evconnlistener_new_bind(
        loop, NULL, NULL, flags, -1, found->ai_addr, (int)found->ai_addrlen);
    freeaddrinfo(found);
    return listener;
}

static int serve(struct small_server *server, struct event_base *loop, struct evhttp *http,
                 struct error *error)
{
    struct evconnlistener *listener =
        listen_at(loop, server->address ? server->address : "::", server->port);

    if (!listener && !server->address) /* the kernel has no IPv6 */
        listener = listen_at(loop, "0.0.0.0", server->port);
    if (!listener || !evhttp_bind_listener(http, listener))
        return FAIL_ERRNO(error, "cannot listen on port %s", server->port);
    evhttp_set_max_headers_size(http, HEAD_SIZE_MAX);
    evhttp_set_max_body_size(http, (ev_ssize_t)server->body_size_max);
    evhttp_set_timeout(http, IDLE_SECONDS_MAX);
    evhttp_set_gencb(http, on_request, server);
    if (server->tls)
        evhttp_set_bevcb(http, new_tls_stream, server->tls);
    signal(SIGPIPE, SIG_IGN);
    return event_base_dispatch(loop) < 0 ? FAIL_ERRNO(error, "the event loop failed") : 0;
}

int small_server_run(struct small_server *server, struct error *error)
{
    struct event_base *loop = event_base_new();

    if (!loop)
        return FAIL_MEMORY(error);

    struct evhttp *http = evhttp_new(loop);
    struct event *terminate = evsignal_new(loop, SIGTERM, on_terminate, loop);
    const int status = http && terminate && event_add(terminate, NULL) == 0
                           ? serve(server, loop, http, error)
                           : FAIL_MEMORY(error);
    if (terminate)
        event_free(terminate);
    if (http)
        evhttp_free(http);
    event_base_free(loop);
    return status;
}
