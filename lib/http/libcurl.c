#include "lib/http/libcurl.h"

#include "lib/base/buffer.h"
#include "lib/base/text.h"

bool libcurl_add_line(struct curl_slist **list, const char *line)
{
    struct curl_slist *longer = line ? curl_slist_append(*list, line) : NULL;

    *list = longer ? longer : *list;
    return longer != NULL;
}

bool libcurl_add_header(struct curl_slist **headers, const char *name, struct slice value)
{
    CLEANUP(buffer_free) struct buffer line = BUFFER_SENSITIVE(CREDENTIALS_MAX);

    buffer_format(&line, "%s: %.*s", name, SLICE_ARGS(value));
    return value.size == 0 || libcurl_add_line(headers, buffer_text(&line));
}

bool libcurl_set_proxy(CURL *handle, const struct upstream_proxy *proxy)
{
    struct slice user = {0}, password = {0};
    char name[sizeof(proxy->credentials)];

    slice_cut(slice_of(proxy->credentials), ':', &user, &password);
    TEXT_COPY(name, user);
    return !curl_easy_setopt(handle, CURLOPT_PROXY, authority_format(&proxy->server, 0).text) &&
           (!password.data || (!curl_easy_setopt(handle, CURLOPT_PROXYUSERNAME, name) &&
                               !curl_easy_setopt(handle, CURLOPT_PROXYPASSWORD, password.data)));
}

bool libcurl_sign_aws(CURL *handle, struct curl_slist **headers, const struct s3_bucket *bucket,
                      const char *body_hash)
{
    char scope[64];

    TEXT_FORMAT(scope, "aws:amz:%s:s3", bucket->region);
    return libcurl_add_header(headers, "x-amz-content-sha256", slice_of(body_hash)) &&
           libcurl_add_header(headers, "x-amz-security-token", slice_of(bucket->keys.session)) &&
           !curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, scope) &&
           !curl_easy_setopt(handle, CURLOPT_USERNAME, bucket->keys.access) &&
           !curl_easy_setopt(handle, CURLOPT_PASSWORD, bucket->keys.secret);
}

/* Finds an element of the flat XML that S3's errors use. */
static struct slice find_element(struct slice document, const char *name)
{
    struct slice piece, text;

    while (slice_next(&document, '<', &piece))
        if (slice_cut(piece, '>', &piece, &text) && slice_is(piece, name))
            return slice_head(text, 200);
    return SLICE("");
}

/* The document's other elements may quote the request, with its session token. */
void libcurl_add_s3_error(struct slice body, struct error *error)
{
    const struct slice code = find_element(body, "Code"), region = find_element(body, "Region");
    const size_t length = strlen(error->text);
    char said[sizeof(error->text)];

    if (code.size == 0)
        return;
    TEXT_FORMAT(said, ": %.*s: %.*s%s%.*s", SLICE_ARGS(code),
                SLICE_ARGS(find_element(body, "Message")),
                region.size > 0 ? "; its region is " : "", SLICE_ARGS(region));
    text_copy_printable(error->text + length, sizeof(error->text) - length, slice_of(said));
}
