#include "pkgcache/http/transfer_pool.h"

#include <openssl/ssl.h>

#include "lib/tls/roots.h"

struct transfer_pool_socket {
    struct watch watch;
    struct transfer_pool *pool;
};

static void drive(struct transfer_pool *pool, curl_socket_t fd, int events)
{
    int count;

    curl_multi_socket_action(pool->multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(pool->multi, &count));) {
        CURLcode result = message->data.result;
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        curl_multi_remove_handle(pool->multi, message->easy_handle);
        pool->done(owner, result);
    }
}

static void on_ready(void *owner, unsigned ready)
{
    const struct transfer_pool_socket *socket = owner;

    drive(socket->pool, socket->watch.fd,
          (ready & WATCH_READ ? CURL_CSELECT_IN : 0) |
              (ready & WATCH_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *pool)
{
    drive(pool, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *owner, void *assigned)
{
    struct transfer_pool_socket *socket = assigned;
    struct transfer_pool *pool = owner;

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
        socket->pool = pool;
        watch_init(&socket->watch, pool->loop, fd, on_ready, socket);
        curl_multi_assign(pool->multi, fd, socket);
    }
    watch_want(&socket->watch,
               (what & CURL_POLL_IN ? WATCH_READ : 0) | (what & CURL_POLL_OUT ? WATCH_WRITE : 0));
    return 0;
}

static int set_timer(CURLM *multi, long ms, void *owner)
{
    struct transfer_pool *pool = owner;

    (void)multi;
    if (ms < 0)
        timer_stop(&pool->timer);
    else
        timer_start(&pool->timer, (uint64_t)ms);
    return 0;
}

static CURLcode trust_roots(CURL *handle, void *context, void *owner)
{
    struct transfer_pool *pool = owner;

    (void)handle;
    if (!pool->store)
        pool->store = roots_make_store(&pool->roots);
    return pool->store && SSL_CTX_set1_verify_cert_store(context, pool->store)
               ? CURLE_OK
               : CURLE_OUT_OF_MEMORY;
}

int transfer_pool_open(struct transfer_pool *pool, struct event_base *loop, const char *extra_roots,
                       transfer_pool_handler *done, struct error *error)
{
    *pool = (struct transfer_pool){.loop = loop, .done = done};
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(pool->multi = curl_multi_init()))
        return FAIL(error, -ENOMEM, "cannot start libcurl");
    timer_init(&pool->timer, loop, on_timer, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);

    return roots_read(extra_roots, &pool->roots, error);
}

CURL *transfer_pool_new_handle(struct transfer_pool *pool, void *owner)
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
                   curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, pool)))
        transfer_pool_free_handle(pool, &handle);
    return handle;
}

int transfer_pool_start(struct transfer_pool *pool, CURL *handle)
{
    return curl_multi_add_handle(pool->multi, handle) == CURLM_OK ? 0 : -ENOMEM;
}

void transfer_pool_free_handle(struct transfer_pool *pool, CURL **handle)
{
    if (!*handle)
        return;
    curl_multi_remove_handle(pool->multi, *handle);
    curl_easy_cleanup(*handle);
    *handle = NULL;
}
