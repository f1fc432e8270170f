#include "auditd/exporter/http_client.h"

#include <openssl/ssl.h>

#define ANSWER_MAX (64 * KIB)

enum {
    RETRY_AFTER_MAX_S = 3600,
    WAIT_EACH_MIB_MS = 10000
};

static CURLcode lend_tls(CURL *handle, void *context, void *own)
{
    X509 *certificate = SSL_CTX_get0_certificate(own);
    STACK_OF(X509) *chain = NULL;

    (void)handle;
    SSL_CTX_get0_chain_certs(own, &chain);
    return SSL_CTX_set1_verify_cert_store(context, SSL_CTX_get_cert_store(own)) &&
                   (!certificate ||
                    SSL_CTX_use_cert_and_key(context, certificate, SSL_CTX_get0_privatekey(own),
                                             chain, 1))
               ? CURLE_OK
               : CURLE_OUT_OF_MEMORY;
}

static size_t keep_start(const char *data, size_t size, size_t count, void *answer)
{
    buffer_add(answer, (struct slice){data, MIN(size * count, ANSWER_MAX - buffer_size(answer))});
    return size * count;
}

static bool is_loopback(const struct authority *server)
{
    static const struct address ipv6 = {{[15] = 1}};

    if (server->name.length > 0)
        return slice_is(name_slice(&server->name), "localhost");
    return address_is_ipv4(&server->address) ? address_to_ipv4(&server->address) >> 24 == 127
                                             : address_equal(&server->address, &ipv6);
}

static bool choose_proxy(const struct sink *sink, CURL *handle)
{
    const struct authority *server = &sink->settings->server;

    return is_loopback(server) || !config_uses_proxy(sink->config, server)
               ? !curl_easy_setopt(handle, CURLOPT_PROXY, "")
               : easy_use_proxy(handle, &sink->config->upstream_proxy);
}

static struct web *make(const struct sink *sink)
{
    struct web *web = calloc(1, sizeof(*web));
    CURL *handle = web ? web->handle = curl_easy_init() : NULL;

    if (handle && choose_proxy(sink, handle) &&
        !curl_easy_setopt(handle, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION) &&
        !curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) &&
        !curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)SINK_CONNECT_WAIT_MS) &&
        !curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, web->complaint) &&
        !curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_start) &&
        !curl_easy_setopt(handle, CURLOPT_WRITEDATA, &web->answer) &&
        !curl_easy_setopt(handle, CURLOPT_CAINFO, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, lend_tls) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, sink->tls))
        return web;
    curl_easy_cleanup(handle);
    free(web);
    return NULL;
}

struct web *web_for(struct sink *sink)
{
    struct web *web = sink->state ? sink->state : (sink->state = make(sink));

    if (web) {
        curl_slist_free_all(web->headers);
        web->headers = NULL;
        web->status = 0;
        web->retry_after_ms = 0;
        buffer_free(&web->answer);
        web->answer = BUFFER_UP_TO(ANSWER_MAX);
    }
    return web;
}

int web_send(struct web *web, const char *url, struct slice body, struct error *error)
{
    const long wait_ms = SINK_WAIT_MS + (long)(body.size / MIB) * WAIT_EACH_MIB_MS;
    curl_off_t retry_after_s = 0;
    long status = 0;

    if (curl_easy_setopt(web->handle, CURLOPT_URL, url))
        return FAIL_MEMORY(error);
    curl_easy_setopt(web->handle, CURLOPT_HTTPHEADER, web->headers);
    curl_easy_setopt(web->handle, CURLOPT_TIMEOUT_MS, wait_ms);
    curl_easy_setopt(web->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    curl_easy_setopt(web->handle, CURLOPT_POSTFIELDS, body.data);

    const CURLcode result = curl_easy_perform(web->handle);
    curl_easy_getinfo(web->handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(web->handle, CURLINFO_RETRY_AFTER, &retry_after_s);
    web->status = status;
    web->retry_after_ms = (uint64_t)MIN(MAX(retry_after_s, 0), RETRY_AFTER_MAX_S) * 1000;
    if (result != CURLE_OK && status != 413)
        return FAIL(error, -EIO, "%s",
                    web->complaint[0] ? web->complaint : curl_easy_strerror(result));
    return status / 100 == 2 ? 0
                             : FAIL(error, status == 413 ? -EMSGSIZE : -EIO,
                                    "the server answered with status %ld", status);
}
