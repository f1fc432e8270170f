#include "lib/config/exporters.h"

#include "lib/base/text.h"
#include "lib/config/bucket.h"
#include "lib/config/values.h"

#define AT(member) .offset = offsetof(struct parsed_exporter, member)

struct parsed_exporter {
    struct exporter_settings settings;
    const struct yaml_node *type, *url, *framing, *headers, *bucket;
    char token[CREDENTIAL_TEXT_MAX];
};

static int read_format(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_choice(node, "native ocsf", target, error);
}

static const struct schema_key keys[] = {
    {"type", schema_keep_node, AT(type)},
    {"url", schema_keep_node, AT(url)},
    {"bucket", schema_keep_node, AT(bucket)},
    {"name", config_read_word, AT(settings.name)},
    {"format", read_format, AT(settings.is_ocsf)},
    {"framing", schema_keep_node, AT(framing)},
    {"headers", schema_keep_node, AT(headers)},
    {"token", config_read_credential, AT(token)},
    {"token_file", config_read_credential_file, AT(token)},
    {"ca", config_read_file_path, AT(settings.roots)},
    {"cert", config_read_file_path, AT(settings.certificate)},
    {"key", config_read_file_path, AT(settings.key)},
    {0},
};

static int read_syslog_url(const struct yaml_node *node, struct exporter_settings *settings,
                           struct error *error)
{
    struct slice rest = slice_trim(node->text);

    settings->uses_tls = slice_strip_prefix_nocase(&rest, "tls://");
    slice_strip_suffix(&rest, "/");
    if ((!settings->uses_tls && !slice_strip_prefix_nocase(&rest, "tcp://")) ||
        authority_parse(rest, &settings->server) < 0)
        return FAIL_AT(node, error,
                       "write it like tls://siem.example:6514 or tcp://siem.example:514; UDP would "
                       "lose records");
    if (settings->server.port == 0)
        settings->server.port = settings->uses_tls ? 6514 : 514;
    return 0;
}

/* Errors do not quote the URL, because a webhook's path is often a secret. */
static int read_http_url(const struct yaml_node *node, struct exporter_settings *settings,
                         struct exporter_secrets *secrets, struct error *error)
{
    struct slice text = slice_trim(node->text);
    struct url url;

    if (url_parse(text, &url) < 0 || !slice_is_alphanumeric_or(url.path, "-._~:/?@!$&'()*+,;=%"))
        return FAIL_AT(node, error,
                       "this is not a URL like https://siem.example/events; credentials go in "
                       "`token` or `headers`");
    settings->server = url.authority;
    settings->uses_tls = url.tls;

    const bool needs_default_path = settings->kind == EXPORTER_OTLP && url.path.size <= 1;
    if (needs_default_path)
        slice_strip_suffix(&text, "/");
    return TEXT_FORMAT(secrets->url, "%.*s%s", SLICE_ARGS(text),
                       needs_default_path ? "/v1/logs" : "")
               ? 0
               : FAIL_AT(node, error, "the URL is longer than %zu bytes", sizeof(secrets->url) - 1);
}

static int read_header(const struct yaml_node *member, struct buffer *lines, struct error *error)
{
    static const struct schema_key from_file[] = {{"file", .read = config_read_credential_file},
                                                  {0}};
    char value[CREDENTIAL_TEXT_MAX] = "";

    if (member->key->text.size == 0 || !slice_is_alphanumeric_or(member->key->text, "-_"))
        return FAIL_AT(member->key, error, "this is not a header's name");
    if ((member->kind == NODE_MAP ? schema_read_map(member, from_file, value, error)
                                  : config_read_credential(member, value, error)) < 0)
        return -EINVAL;
    buffer_format(lines, "%s: %s\n", member->key->text.data, value);
    return 0;
}

static int read_headers(const struct yaml_node *node, const struct parsed_exporter *parsed,
                        struct exporter_secrets *secrets, struct error *error)
{
    struct buffer lines = BUFFER_IN(secrets->headers);

    if (parsed->headers && parsed->headers->kind != NODE_MAP)
        return FAIL_AT(parsed->headers, error, "write headers like {X-Api-Key: {file: key.txt}}");
    for (const struct yaml_node *member = parsed->headers ? parsed->headers->first : NULL; member;
         member = member->next)
        if (read_header(member, &lines, error) < 0)
            return -EINVAL;
    if (parsed->token[0])
        buffer_format(&lines, "Authorization: Bearer %s\n", parsed->token);
    if (buffer_text(&lines))
        return 0;
    return FAIL_AT(node, error, "the headers take more than %zu bytes",
                   sizeof(secrets->headers) - 1);
}

/* Rejects keys that this type of exporter would ignore, because they are probably mistakes. */
static int check_keys(const struct yaml_node *node, const struct parsed_exporter *parsed,
                      struct error *error)
{
    const struct exporter_settings *settings = &parsed->settings;
    const bool is_http = settings->kind == EXPORTER_OTLP || settings->kind == EXPORTER_WEBHOOK;

    if (!is_http && (parsed->headers || parsed->token[0]))
        return FAIL_AT(node, error, "headers and tokens are for otlp and webhook");
    if (parsed->framing && settings->kind != EXPORTER_SYSLOG)
        return FAIL_AT(parsed->framing, error, "framing is for syslog");
    if (parsed->bucket && settings->kind != EXPORTER_S3)
        return FAIL_AT(parsed->bucket, error, "bucket is for s3");
    if (settings->is_ocsf && settings->kind == EXPORTER_S3)
        return FAIL_AT(node, error, "s3 takes the log's files as they are, and so no format");
    if (!settings->uses_tls && settings->kind != EXPORTER_S3 &&
        (settings->roots[0] || settings->certificate[0]))
        return FAIL_AT(node, error, "ca and cert need a URL that starts https:// or tls://");
    if (!settings->certificate[0] != !settings->key[0])
        return FAIL_AT(node, error, "give both cert and key, or neither");
    return 0;
}

static int parse_exporter(const struct yaml_node *node, struct parsed_exporter *parsed,
                          struct exporter_secrets *secrets, struct error *error)
{
    struct exporter_settings *settings = &parsed->settings;

    if (node->kind == NODE_SCALAR)
        parsed->type = node;
    else if (schema_read_map(node, keys, parsed, error) < 0)
        return -EINVAL;
    if (!parsed->type)
        return FAIL_AT(node, error,
                       "the exporter needs a type: otlp, syslog, webhook, stdout or s3");
    if (schema_read_choice(parsed->type, "otlp syslog webhook stdout s3", &settings->kind, error) <
            0 ||
        (parsed->framing && schema_read_choice(parsed->framing, "length newline",
                                               &settings->newline_framing, error) < 0))
        return -EINVAL;
    if (parsed->url && settings->kind == EXPORTER_S3)
        return FAIL_AT(parsed->url, error, "for s3, url belongs under bucket");
    if (!parsed->url != (settings->kind == EXPORTER_STDOUT || settings->kind == EXPORTER_S3))
        return FAIL_AT(node, error, "%s",
                       parsed->url ? "stdout takes no url" : "the exporter needs a url");
    if (parsed->bucket && config_read_bucket(parsed->bucket, &secrets->bucket, error) < 0)
        return -EINVAL;
    if (parsed->url && (settings->kind == EXPORTER_SYSLOG
                            ? read_syslog_url(parsed->url, settings, error)
                            : read_http_url(parsed->url, settings, secrets, error)) < 0)
        return -EINVAL;
    if (!settings->name[0])
        TEXT_COPY(settings->name, slice_of(exporter_kind_name(settings->kind)));
    return check_keys(node, parsed, error) < 0 ? -EINVAL
                                               : read_headers(node, parsed, secrets, error);
}

static int read_exporter(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;
    const uint32_t number = config->exporters.count;
    struct parsed_exporter parsed = {0};

    if (number == EXPORTERS_MAX)
        return FAIL_AT(node, error, "more than %d exporters", EXPORTERS_MAX);
    if (parse_exporter(node, &parsed, &config->exporter_secrets[number], error) < 0)
        return -EINVAL;
    for (uint32_t i = 0; i < number; i++)
        if (strcmp(config->exporters.all[i].name, parsed.settings.name) == 0)
            return FAIL_AT(node, error,
                           "two exporters are called '%s'; give each a name, under which it keeps "
                           "its place in the log",
                           parsed.settings.name);
    config->exporters.all[config->exporters.count++] = parsed.settings;
    return 0;
}

int config_read_exporters(const struct yaml_node *node, void *config, struct error *error)
{
    return schema_read_list(node, read_exporter, config, error);
}

int config_resolve_s3_exporters(struct config *config, struct error *error)
{
    for (uint32_t i = 0; i < config->exporters.count; i++) {
        struct exporter_settings *settings = &config->exporters.all[i];
        struct s3_bucket *bucket = &config->exporter_secrets[i].bucket;
        if (settings->kind != EXPORTER_S3)
            continue;
        if (!bucket->url[0])
            *bucket = config->bucket;
        if (!bucket->url[0] || bucket->is_read_only)
            return FAIL(
                error, -EINVAL,
                "the exporter '%s' needs a bucket that it may write to: its own, or cache.s3",
                settings->name);
        settings->server = bucket->server;
        settings->uses_tls = slice_starts_with(slice_of(bucket->url), "https:");
    }
    return 0;
}
