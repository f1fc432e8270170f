#include "pkgcache/http/transfer_pool.h"

#include <openssl/ssl.h>

#include "lib/tls/roots.h"

struct client_socket {
    struct watch watch;
    struct client *client;
};

static void act(struct client *client, curl_socket_t fd, int events)
{
    int count;

    curl_multi_socket_action(client->multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        CURLcode result = message->data.result;
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        curl_multi_remove_handle(client->multi, message->easy_handle);
        client->done(owner, result);
    }
}

static void on_ready(void *owner, unsigned ready)
{
    const struct client_socket *socket = owner;

    act(socket->client, socket->watch.fd,
        (ready & WATCH_READ ? CURL_CSELECT_IN : 0) | (ready & WATCH_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *client)
{
    act(client, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *owner, void *assigned)
{
    struct client_socket *socket = assigned;
    struct client *client = owner;

    (void)handle;
    if (what == CURL_POLL_REMOVE) {
        if (socket)
            watch_stop(&socket->watch);
        free(socket);
        return 0;
    }
    if (!socket) {
        if (!(socket = calloc(1, sizeof(*socket))))
            return 0; /* only this transfer times out; returning -1 would abort every transfer */
        socket->client = client;
        watch_init(&socket->watch, client->loop, fd, on_ready, socket);
        curl_multi_assign(client->multi, fd, socket);
    }
    watch_want(&socket->watch,
               (what & CURL_POLL_IN ? WATCH_READ : 0) | (what & CURL_POLL_OUT ? WATCH_WRITE : 0));
    return 0;
}

static int set_timer(CURLM *multi, long ms, void *owner)
{
    struct client *client = owner;

    (void)multi;
    if (ms < 0)
        timer_stop(&client->timer);
    else
        timer_start(&client->timer, (uint64_t)ms);
    return 0;
}

static CURLcode trust_roots(CURL *handle, void *context, void *owner)
{
    struct client *client = owner;

    (void)handle;
    if (!client->store)
        client->store = roots_make_store(&client->roots);
    return client->store && SSL_CTX_set1_verify_cert_store(context, client->store)
               ? CURLE_OK
               : CURLE_OUT_OF_MEMORY;
}

int client_open(struct client *client, struct event_base *loop, const char *extra_roots,
                client_handler *done, struct error *error)
{
    *client = (struct client){.loop = loop, .done = done};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()))
        return FAIL(error, -ENOMEM, "cannot start libcurl");
    timer_init(&client->timer, loop, on_timer, client);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);

    return roots_read(extra_roots, &client->roots, error);
}

CURL *client_new_handle(struct client *client, void *owner)
{
    CURL *handle = curl_easy_init();

    if (handle && (curl_easy_setopt(handle, CURLOPT_PRIVATE, owner) ||
                   curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) ||
                   curl_easy_setopt(handle, CURLOPT_PROXY, "") ||
                   curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https") ||
                   curl_easy_setopt(handle, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION) ||
                   curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)(256 * KIB)) ||
                   curl_easy_setopt(handle, CURLOPT_CAINFO, NULL) ||
                   curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) ||
                   curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, trust_roots) ||
                   curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, client)))
        client_free_handle(client, &handle);
    return handle;
}

int client_start(struct client *client, CURL *handle)
{
    return curl_multi_add_handle(client->multi, handle) == CURLM_OK ? 0 : -ENOMEM;
}

void client_free_handle(struct client *client, CURL **handle)
{
    if (!*handle)
        return;
    curl_multi_remove_handle(client->multi, *handle);
    curl_easy_cleanup(*handle);
    *handle = NULL;
}
