#include "cli/kubernetes/fetch.h"

#include "lib/http/libcurl.h"

#define FETCH_TIMEOUT_MS 5000L

static size_t receive(const char *data, size_t size, size_t count, void *owner)
{
    struct buffer *response = owner;

    buffer_add(response, (struct slice){data, size * count});
    return response->failed ? 0 : size * count;
}

static void set_options(CURL *handle, const struct fetch_request *request)
{
    curl_easy_setopt(handle, CURLOPT_URL, request->url);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, request->unix_socket);
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, FETCH_TIMEOUT_MS);
    if (request->ca_file)
        curl_easy_setopt(handle, CURLOPT_CAINFO, request->ca_file);
    if (request->token) {
        curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, request->token);
    }
    if (request->body)
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
}

int fetch(const struct fetch_request *request, struct buffer *response, struct error *error)
{
    CURL *handle = curl_easy_init();
    struct curl_slist *headers = NULL;
    CURLcode outcome = CURLE_OUT_OF_MEMORY;
    long status = 0;

    if (handle && libcurl_add_header(&headers, "Content-Type", slice_of(request->content_type))) {
        set_options(handle, request);
        curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
        curl_easy_setopt(handle, CURLOPT_WRITEDATA, response);
        outcome = curl_easy_perform(handle);
        curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    }
    curl_easy_cleanup(handle);
    curl_slist_free_all(headers);
    if (outcome != CURLE_OK)
        return FAIL(error, outcome == CURLE_COULDNT_CONNECT ? -ENOTCONN : -EIO, "%s: %s",
                    request->url, curl_easy_strerror(outcome));
    if (status / 100 != 2)
        return FAIL(error, status == 404 ? -ENOENT : -EPROTO, "%s gave status %ld: %.*s",
                    request->url, status,
                    SLICE_ARGS(slice_trim(slice_head(buffer_slice(response), 400))));
    return 0;
}
