#include "auditd/exporter/http_client.h"

#include <openssl/ssl.h>

#define RESPONSE_MAX (64 * KIB)

enum {
    RETRY_AFTER_MAX_S = 3600,
    TIMEOUT_PER_MIB_MS = 10000
};

static CURLcode configure_tls(CURL *handle, void *context, void *sink_tls)
{
    X509 *certificate = SSL_CTX_get0_certificate(sink_tls);
    STACK_OF(X509) *chain = NULL;

    (void)handle;
    SSL_CTX_get0_chain_certs(sink_tls, &chain);
    return SSL_CTX_set1_verify_cert_store(context, SSL_CTX_get_cert_store(sink_tls)) &&
                   (!certificate ||
                    SSL_CTX_use_cert_and_key(context, certificate,
                                             SSL_CTX_get0_privatekey(sink_tls), chain, 1))
               ? CURLE_OK
               : CURLE_OUT_OF_MEMORY;
}

static size_t store_response_prefix(const char *data, size_t size, size_t count, void *response)
{
    buffer_add(response,
               (struct slice){data, MIN(size * count, RESPONSE_MAX - buffer_size(response))});
    return size * count;
}

static bool is_loopback(const struct authority *server)
{
    if (server->name.length > 0)
        return slice_is(hostname_slice(&server->name), "localhost");
    return address_is_loopback(&server->address);
}

static bool choose_proxy(const struct export_sink *sink, CURL *handle)
{
    const struct authority *server = &sink->settings->server;

    return is_loopback(server) || !config_uses_proxy(sink->config, server)
               ? !curl_easy_setopt(handle, CURLOPT_PROXY, "")
               : libcurl_set_proxy(handle, &sink->config->upstream_proxy);
}

static struct sink_http_client *create_client(const struct export_sink *sink)
{
    struct sink_http_client *client = calloc(1, sizeof(*client));
    CURL *handle = client ? client->handle = curl_easy_init() : NULL;

    if (handle && choose_proxy(sink, handle) &&
        !curl_easy_setopt(handle, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION) &&
        !curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) &&
        !curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)SINK_CONNECT_TIMEOUT_MS) &&
        !curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, client->curl_error) &&
        !curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, store_response_prefix) &&
        !curl_easy_setopt(handle, CURLOPT_WRITEDATA, &client->response) &&
        !curl_easy_setopt(handle, CURLOPT_CAINFO, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, configure_tls) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, sink->tls))
        return client;
    curl_easy_cleanup(handle);
    free(client);
    return NULL;
}

struct sink_http_client *sink_http_prepare(struct export_sink *sink)
{
    struct sink_http_client *client =
        sink->state ? sink->state : (sink->state = create_client(sink));

    if (client) {
        curl_slist_free_all(client->headers);
        client->headers = NULL;
        client->status = 0;
        client->retry_after_ms = 0;
        buffer_free(&client->response);
        client->response = BUFFER_UP_TO(RESPONSE_MAX);
    }
    return client;
}

int sink_http_send(struct sink_http_client *client, const char *url, struct slice body,
                   struct error *error)
{
    const long timeout_ms = SINK_TIMEOUT_MS + (long)(body.size / MIB) * TIMEOUT_PER_MIB_MS;
    curl_off_t retry_after_s = 0;
    long status = 0;

    if (curl_easy_setopt(client->handle, CURLOPT_URL, url))
        return FAIL_MEMORY(error);
    curl_easy_setopt(client->handle, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(client->handle, CURLOPT_TIMEOUT_MS, timeout_ms);
    curl_easy_setopt(client->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
    curl_easy_setopt(client->handle, CURLOPT_POSTFIELDS, body.data);

    const CURLcode result = curl_easy_perform(client->handle);
    curl_easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after_s);
    client->status = status;
    client->retry_after_ms = (uint64_t)MIN(MAX(retry_after_s, 0), RETRY_AFTER_MAX_S) * 1000;
    if (result != CURLE_OK && status != 413)
        return FAIL(error, -EIO, "%s",
                    client->curl_error[0] ? client->curl_error : curl_easy_strerror(result));
    return status / 100 == 2 ? 0
                             : FAIL(error, status == 413 ? -EMSGSIZE : -EIO,
                                    "the server answered with status %ld", status);
}
