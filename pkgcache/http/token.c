#include "pkgcache/http/token.h"

#include "lib/base/clock.h"
#include "lib/base/digest.h"
#include "lib/base/text.h"
#include "lib/formats/json.h"
#include "lib/net/authority.h"

enum {
    TOKENS_MAX = 1024,
    DEFAULT_LIFETIME_SECONDS = 60,
    LIFETIME_SECONDS_MAX = 3600,
};

struct bearer_token {
    struct table_entry entry;
    struct digest key;
    uint64_t expires_ms;
    char authorization[];
};

/* Takes the next NAME="VALUE" off a challenge. A quoted value may hold commas. */
static bool next_parameter(struct slice *rest, struct slice *name, struct slice *value)
{
    if (!slice_cut(*rest, '=', name, rest))
        return false;
    slice_cut_last(*name, ',', NULL, name);
    *name = slice_trim(*name);
    *value = SLICE("");
    slice_next(rest, slice_strip_prefix(rest, "\"") ? '"' : ',', value);
    return true;
}

bool token_service_url(struct slice challenge, struct buffer *url)
{
    struct slice name, value, rest;

    if (!slice_strip_prefix_nocase(&challenge, "Bearer "))
        return false;
    for (rest = challenge; buffer_size(url) == 0 && next_parameter(&rest, &name, &value);)
        if (slice_is_nocase(name, "realm"))
            buffer_add(url, value);
    if (buffer_size(url) == 0)
        return false;
    for (rest = challenge; next_parameter(&rest, &name, &value);) {
        if (!slice_is_among(name, "service scope"))
            continue;
        buffer_format(url, "%c%.*s=", slice_contains(buffer_slice(url), "?") ? '&' : '?',
                      SLICE_ARGS(name));
        url_encode(url, value, "");
    }
    return buffer_text(url) != NULL;
}

/* A resource's URL is its repository's and two more segments, such as manifests/TAG. */
static struct digest key_for(const char *registry, const char *url)
{
    struct slice repository = slice_of(url);
    char text[4 * KIB];

    slice_cut_last(repository, '/', &repository, NULL);
    slice_cut_last(repository, '/', &repository, NULL);
    TEXT_FORMAT(text, "%s %.*s", registry, SLICE_ARGS(repository));
    return digest_of(slice_of(text));
}

/* Accepts NULL. */
static void discard(struct table *tokens, struct table_entry *entry)
{
    if (!entry)
        return;
    table_remove(tokens, entry);
    free(CONTAINER_OF(entry, struct bearer_token, entry));
}

int tokens_add(struct table *tokens, const char *registry, const char *url, struct slice reply)
{
    CLEANUP(json_release) json_t *root = json_parse_as(reply, 0, NULL);
    const char *value = json_text(root, json_text(root, "token")[0] ? "token" : "access_token");
    const uint64_t given_seconds = json_count(root, "expires_in");
    const uint64_t seconds = given_seconds > 0 ? given_seconds : DEFAULT_LIFETIME_SECONDS;
    const size_t size = sizeof("Bearer ") + strlen(value);

    if (!value[0] || !slice_is_alphanumeric_or(slice_of(value), "-._~+/=:"))
        return -EBADMSG;

    struct bearer_token *token = calloc(1, sizeof(*token) + size);
    if (!token)
        return -ENOMEM;
    token->key = key_for(registry, url);
    token->expires_ms = clock_now_ms() + 1000 * MIN(seconds, (uint64_t)LIFETIME_SECONDS_MAX);
    text_format(token->authorization, size, "Bearer %s", value);
    discard(tokens, table_find(tokens, SLICE_OF_OBJECT(token->key)));
    if (tokens->count == TOKENS_MAX)
        discard(tokens, table_oldest(tokens));

    const int status = table_add(tokens, &token->entry, SLICE_OF_OBJECT(token->key));
    if (status < 0)
        free(token);
    return status;
}

struct slice tokens_find(struct table *tokens, const char *registry, const char *url)
{
    const struct digest key = key_for(registry, url);
    struct table_entry *entry = table_find(tokens, SLICE_OF_OBJECT(key));
    const struct bearer_token *token =
        entry ? CONTAINER_OF(entry, struct bearer_token, entry) : NULL;

    return slice_of(token && clock_now_ms() < token->expires_ms ? token->authorization : "");
}

void tokens_clear(struct table *tokens)
{
    while (tokens->count > 0)
        discard(tokens, table_oldest(tokens));
}
