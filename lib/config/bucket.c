#include "lib/config/bucket.h"

#include "lib/base/text.h"
#include "lib/config/values.h"

#define AT(member) .offset = offsetof(struct parsed_bucket, member)

struct parsed_bucket {
    struct registry_root location;
    char region[REGISTRY_WORD_MAX];
    char access_key[CREDENTIAL_TEXT_MAX], secret_key[CREDENTIAL_TEXT_MAX];
    char session_token[CREDENTIAL_TEXT_MAX], signing_key[CREDENTIAL_TEXT_MAX];
    bool is_read_only;
};

/* SigV4 signs the path as written, so allow only paths that need no escaping or normalization. */
static int read_url(const struct yaml_node *node, void *target, struct error *error)
{
    const struct slice text = slice_trim(node->text);
    struct registry_root *location = target;

    if (registry_root_parse(text, location, error) < 0 ||
        !slice_is_alphanumeric_or(registry_root_path(location), "/._-") ||
        slice_contains(registry_root_path(location), "/.") ||
        slice_contains(registry_root_path(location), "//"))
        return FAIL_AT(node, error,
                       "write the bucket's URL like https://s3.example/BUCKET or "
                       "https://BUCKET.s3.example, and a folder after that if you wish");
    return 0;
}

static const struct schema_key bucket_keys[] = {
    {"url", read_url, AT(location)},
    {"region", config_read_word, AT(region)},
    {"access_key", config_read_credential, AT(access_key)},
    {"access_key_file", config_read_credential_file, AT(access_key)},
    {"secret_key", config_read_credential, AT(secret_key)},
    {"secret_key_file", config_read_credential_file, AT(secret_key)},
    {"session_token_file", config_read_credential_file, AT(session_token)},
    {"signing_key", config_read_credential, AT(signing_key)},
    {"signing_key_file", config_read_credential_file, AT(signing_key)},
    {"read_only", schema_read_boolean, AT(is_read_only)},
    {0},
};

int config_read_bucket(const struct yaml_node *node, void *target, struct error *error)
{
    struct parsed_bucket parsed = {.region = "us-east-1"};
    struct s3_bucket *bucket = target;
    struct s3_keys *keys = &bucket->keys;

    if (schema_read_map(node, bucket_keys, &parsed, error) < 0)
        return -EINVAL;
    if (!node->first)
        return 0;
    if (!parsed.location.url[0] || !parsed.access_key[0] || !parsed.secret_key[0])
        return FAIL_AT(node, error,
                       "the bucket needs url, access_key or access_key_file, and secret_key or "
                       "secret_key_file");
    if (!TEXT_COPY(keys->access, slice_of(parsed.access_key)) ||
        !TEXT_COPY(keys->secret, slice_of(parsed.secret_key)) ||
        !TEXT_COPY(keys->signing, slice_of(parsed.signing_key)))
        return FAIL_AT(node, error, "a key is longer than %zu bytes", sizeof(keys->secret) - 1);
    TEXT_COPY(keys->session, slice_of(parsed.session_token));
    TEXT_COPY(bucket->url, slice_of(parsed.location.url));
    TEXT_COPY(bucket->region, slice_of(parsed.region));
    bucket->server = parsed.location.authority;
    bucket->is_read_only = parsed.is_read_only;
    return 0;
}
