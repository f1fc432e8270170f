#include "proxyd/core/proxy_auth.h"

#include "lib/formats/base64.h"

struct slice proxy_auth_read_token(struct slice value, struct proxy_credentials *decoded)
{
    struct slice user, password;

    if (slice_strip_prefix_nocase(&value, "Bearer "))
        return slice_trim(value);
    if (!slice_strip_prefix_nocase(&value, "Basic ") ||
        !base64_decode_text(slice_trim(value), decoded->text, sizeof(decoded->text)) ||
        !slice_cut(slice_of(decoded->text), ':', &user, &password))
        return SLICE("");
    return proxy_auth_choose_token(user, password);
}

struct proxy_sandbox *proxy_auth_by_token(struct proxy *proxy, struct slice token)
{
    return proxy_sandbox_of(sandbox_table_find_token(&proxy->sandbox_table, token));
}

struct proxy_sandbox *proxy_auth_by_header(struct proxy *proxy, struct slice value)
{
    struct proxy_credentials decoded;

    return proxy_auth_by_token(proxy, proxy_auth_read_token(value, &decoded));
}
