#include "proxyd/core/proxy_auth.h"

#include "lib/formats/base64.h"

struct proxy_sandbox *proxy_auth_by_password(struct proxy *proxy, struct slice user,
                                             struct slice password)
{
    return proxy_sandbox_of(
        sandbox_table_find_token(&proxy->sandbox_table, password.size > 0 ? password : user));
}

struct proxy_sandbox *proxy_auth_by_header(struct proxy *proxy, struct slice credentials)
{
    struct slice user = {0}, password = {0};
    char decoded[512];

    if (slice_strip_prefix_nocase(&credentials, "Bearer "))
        return proxy_auth_by_password(proxy, slice_trim(credentials), password);
    if (!slice_strip_prefix_nocase(&credentials, "Basic ") ||
        !base64_decode_text(slice_trim(credentials), decoded, sizeof(decoded)) ||
        !slice_cut(slice_of(decoded), ':', &user, &password))
        return NULL;
    return proxy_auth_by_password(proxy, user, password);
}
