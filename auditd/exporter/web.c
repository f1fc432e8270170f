/* OTLP/HTTP in its JSON encoding, and a webhook that takes JSON Lines. */
#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/ssl.h>

#include "auditd/exporter/sink.h"
#include "lib/base/text.h"

struct web {
    CURL *handle;
    struct curl_slist *headers;
    char complaint[CURL_ERROR_SIZE];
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

static size_t discard(const char *data, size_t size, size_t count, void *unused)
{
    (void)data;
    (void)unused;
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

static CURLcode choose_proxy(const struct sink *sink, CURL *handle)
{
    const struct upstream_proxy *proxy = &sink->config->upstream_proxy;
    struct slice user, password;
    char text[sizeof(proxy->credentials)];

    if (is_loopback(&sink->settings->server) ||
        !config_uses_proxy(sink->config, &sink->settings->server))
        return curl_easy_setopt(handle, CURLOPT_PROXY, "");
    if (slice_cut(slice_of(proxy->credentials), ':', &user, &password) && TEXT_COPY(text, user) &&
        (curl_easy_setopt(handle, CURLOPT_PROXYUSERNAME, text) ||
         curl_easy_setopt(handle, CURLOPT_PROXYPASSWORD, password.data)))
        return CURLE_OUT_OF_MEMORY;
    return curl_easy_setopt(handle, CURLOPT_PROXY, authority_format(&proxy->server, 0).text);
}

static bool add_headers(struct web *web, struct slice lines)
{
    char text[sizeof(((struct exporter_secrets *)0)->headers)];

    for (struct slice line; slice_next(&lines, '\n', &line);) {
        struct curl_slist *more =
            TEXT_COPY(text, line) ? curl_slist_append(web->headers, text) : NULL;
        if (!more)
            return false;
        web->headers = more;
    }
    return true;
}

static struct web *make(const struct sink *sink, const char *headers)
{
    struct web *web = calloc(1, sizeof(*web));
    CURL *handle = web ? web->handle = curl_easy_init() : NULL;

    if (handle && add_headers(web, slice_of(sink->secrets->headers)) &&
        add_headers(web, slice_of(headers)) && !choose_proxy(sink, handle) &&
        !curl_easy_setopt(handle, CURLOPT_URL, sink->secrets->url) &&
        !curl_easy_setopt(handle, CURLOPT_HTTPHEADER, web->headers) &&
        !curl_easy_setopt(handle, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION) &&
        !curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L) &&
        !curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)SINK_CONNECT_WAIT_MS) &&
        !curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)SINK_WAIT_MS) &&
        !curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, web->complaint) &&
        !curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard) &&
        !curl_easy_setopt(handle, CURLOPT_CAINFO, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_CAPATH, NULL) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, lend_tls) &&
        !curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, sink->tls))
        return web;
    curl_easy_cleanup(handle);
    if (web)
        curl_slist_free_all(web->headers);
    free(web);
    return NULL;
}

static int post(struct sink *sink, const char *headers, struct slice body, struct error *error)
{
    struct web *web = sink->state ? sink->state : (sink->state = make(sink, headers));
    long status = 0;

    if (!web)
        return FAIL_MEMORY(error);
    curl_easy_setopt(web->handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
    curl_easy_setopt(web->handle, CURLOPT_POSTFIELDS, body.data);

    const CURLcode result = curl_easy_perform(web->handle);
    curl_easy_getinfo(web->handle, CURLINFO_RESPONSE_CODE, &status);
    if (result != CURLE_OK && status != 413)
        return FAIL(error, -EIO, "%s",
                    web->complaint[0] ? web->complaint : curl_easy_strerror(result));
    return status / 100 == 2 ? 0
                             : FAIL(error, status == 413 ? -EMSGSIZE : -EIO,
                                    "the server answered with status %ld", status);
}

static int send_lines(struct sink *sink, struct slice batch, struct error *error)
{
    return post(sink, "Content-Type: application/x-ndjson\nExpect:", batch, error);
}

const struct sink_kind webhook_sink = {sink_add_line, send_lines, NULL};

static void add_attribute(struct buffer *out, struct slice name, struct slice value)
{
    buffer_format(out, ",{\"key\":\"postern.%.*s\",\"value\":", SLICE_ARGS(name));
    buffer_format(out,
                  value.data[0] == '"' ? "{\"stringValue\":%.*s}}" : "{\"intValue\":\"%.*s\"}}",
                  SLICE_ARGS(value));
}

/* The body is the record as text, so that its hash can still be checked. */
static void add_log_record(const struct sink *sink, const struct line *line, struct slice body,
                           struct buffer *batch)
{
    const bool warns = line->type == RECORD_ALERT || line_is_denial(line);

    (void)sink;
    buffer_format(batch,
                  "%s{\"timeUnixNano\":\"%" PRIu64
                  "000\",\"severityNumber\":%d,\"severityText\":\"%s\","
                  "\"body\":{\"stringValue\":",
                  buffer_size(batch) > 0 ? "," : "", line_time_us(line), warns ? 13 : 9,
                  warns ? "WARN" : "INFO");
    buffer_add_json_string(batch, body);
    buffer_format(batch,
                  "},\"attributes\":[{\"key\":\"postern.seq\",\"value\":{\"intValue\":\"%" PRIu64
                  "\"}},"
                  "{\"key\":\"postern.type\",\"value\":{\"stringValue\":\"%.*s\"}}",
                  line->seq, SLICE_ARGS(line->type_name));
    for (enum field field = 0; field < FIELD_COUNT; field++)
        if (line_has(line, field) && field != FIELD_LABELS && field != FIELD_TEXT)
            add_attribute(batch, record_field_name(field), line->values[field]);
    buffer_add_text(batch, "]}");
}

static int send_log_records(struct sink *sink, struct slice batch, struct error *error)
{
    CLEANUP(buffer_free) struct buffer body = BUFFER_UP_TO(batch.size + 4 * KIB);

    buffer_add_text(&body, "{\"resourceLogs\":[{\"resource\":{\"attributes\":["
                           "{\"key\":\"service.name\",\"value\":{\"stringValue\":\"postern\"}},"
                           "{\"key\":\"host.name\",\"value\":{\"stringValue\":");
    buffer_add_json_string(&body, slice_of(sink->config->gateway_name));
    buffer_add_text(&body, "}}]},\"scopeLogs\":[{\"scope\":{\"name\":\"postern.audit\",\"version\":"
                           "\"" POSTERN_VERSION "\"},\"logRecords\":[");
    buffer_add(&body, batch);
    buffer_add_text(&body, "]}]}]}");
    return body.failed
               ? FAIL_MEMORY(error)
               : post(sink, "Content-Type: application/json\nExpect:", buffer_slice(&body), error);
}

const struct sink_kind otlp_sink = {add_log_record, send_log_records, NULL};
