#include "lib/config/audit.h"

#include <regex.h>

#include "lib/base/text.h"
#include "lib/config/exporters.h"
#include "lib/config/values.h"

#define AT(member) .offset = offsetof(struct config, member)
#define IN_THRESHOLD(member) .offset = offsetof(struct alert_threshold, member)

#define MINUTE_MS 60000ULL
#define DAY_MS (1440 * MINUTE_MS)

/* Accepts "never" and the other usual YAML words for turning something off. */
static bool is_off(const struct yaml_node *node)
{
    static const char *const words[] = {"off", "false", "no", "never", "none"};

    for (size_t i = 0; node->kind == NODE_SCALAR && i < ARRAY_SIZE(words); i++)
        if (slice_is_nocase(slice_trim(node->text), words[i]))
            return true;
    return false;
}

/* Requires a unit: a bare "90" would parse as seconds, but the author probably means days. */
static int read_age(const struct yaml_node *node, void *target, struct error *error)
{
    uint64_t *ms = target;

    *ms = 0;
    if (is_off(node))
        return 0;
    if (schema_read_duration(node, target, error) < 0)
        return -EINVAL;
    if (ascii_is_digit(slice_trim(node->text).data[slice_trim(node->text).size - 1]))
        return FAIL_AT(node, error, "'%s' needs a unit, as in 90d or 12h", node->text.data);
    if (*ms >= 1000 && *ms <= 36500 * DAY_MS)
        return 0;
    return FAIL_AT(node, error, "it must be from 1s to 36500d, or never");
}

static int read_size_within(const struct yaml_node *node, uint64_t minimum, uint64_t maximum,
                            const char *range, uint64_t *size, struct error *error)
{
    if (schema_read_size(node, size, error) < 0)
        return -EINVAL;
    if (*size >= minimum && *size <= maximum)
        return 0;
    return FAIL_AT(node, error, "'%s' is out of range; it must be %s", node->text.data, range);
}

static int read_segment_size(const struct yaml_node *node, void *target, struct error *error)
{
    return read_size_within(node, 4 * KIB, GIB, "from 4KiB to 1GiB", target, error);
}

static int read_log_size(const struct yaml_node *node, void *target, struct error *error)
{
    *(uint64_t *)target = 0;
    return is_off(node) ? 0
                        : read_size_within(node, 16 * KIB, INT64_MAX,
                                           "16KiB or more, such as 50GiB", target, error);
}

static int read_on_full(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_choice(node, "deny drop", target, error);
}

static int read_command_detail(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_choice(node, "full program", target, error);
}

static int read_redaction(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;
    char message[128];
    regex_t compiled;

    if (config->redactions.count == REDACTIONS_MAX)
        return FAIL_AT(node, error, "more than %d patterns", REDACTIONS_MAX);

    char *pattern = config->redactions.patterns[config->redactions.count++];
    if (schema_read_text(node, pattern, sizeof(config->redactions.patterns[0]), error) < 0)
        return -EINVAL;
    if (strstr(pattern, "\\d") || strstr(pattern, "(?"))
        return FAIL_AT(node, error,
                       "patterns are POSIX extended ones: write [0-9] for \\d, and no (?...)");

    const int status = regcomp(&compiled, pattern, REG_EXTENDED);
    if (status == 0) {
        regfree(&compiled);
        return 0;
    }
    regerror(status, &compiled, message, sizeof(message));
    return FAIL_AT(node, error, "'%s' is not a regular expression: %s", pattern, message);
}

static int read_redactions(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_redaction, target, error);
}

const struct schema_key config_audit_keys[] = {
    {"retention", read_age, AT(audit.retention_ms)},
    {"max_size", read_log_size, AT(audit.size_max)},
    {"compress_after", read_age, AT(audit.compress_after_ms)},
    {"segment_size", read_segment_size, AT(audit.segment_size)},
    {"checkpoint_interval", config_read_timeout, AT(audit.checkpoint_ms)},
    {"on_full", read_on_full, AT(audit.drops)},
    {"redact", .read = read_redactions},
    {"commands", read_command_detail, AT(redactions.omits_arguments)},
    {"exporters", .read = config_read_exporters},
    {0},
};

static int read_number(const struct yaml_node *node, uint32_t maximum, uint64_t *amount,
                       struct error *error)
{
    uint32_t number;

    if (schema_read_number(node, 1, maximum, &number, error) < 0)
        return -EINVAL;
    *amount = number;
    return 0;
}

static int read_count(const struct yaml_node *node, void *target, struct error *error)
{
    return read_number(node, INT32_MAX, target, error);
}

static int read_percent(const struct yaml_node *node, void *target, struct error *error)
{
    struct slice digits = slice_trim(node->text);
    struct yaml_node bare = *node;
    char text[32];

    slice_strip_suffix(&digits, "%");
    TEXT_COPY(text, slice_trim(digits));
    bare.text = slice_of(text);
    return read_number(&bare, 100, target, error);
}

static int read_upload_size(const struct yaml_node *node, void *target, struct error *error)
{
    return read_size_within(node, KIB, INT64_MAX, "1KiB or more, such as 500MiB", target, error);
}

/* Reads a map of `keys`, an on/off word, or a bare value for `keys[0]`, which is the amount. */
static int read_threshold(const struct yaml_node *node, const struct schema_key *keys,
                          struct alert_threshold *target, struct error *error)
{
    if (node->kind == NODE_MAP)
        return schema_read_map(node, keys, target, error);
    if (slice_is_nocase(node->text, "true") || slice_is_nocase(node->text, "on"))
        return 0;
    target->amount = 0;
    return is_off(node) ? 0 : keys[0].read(node, &target->amount, error);
}

static int read_rate_alert(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"count", read_count, IN_THRESHOLD(amount)},
        {"within", config_read_timeout, IN_THRESHOLD(window_ms)},
        {0}};
    return read_threshold(node, keys, target, error);
}

static int read_upload_alert(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {
        {"size", read_upload_size, IN_THRESHOLD(amount)},
        {"within", config_read_timeout, IN_THRESHOLD(window_ms)},
        {0}};
    return read_threshold(node, keys, target, error);
}

static int read_resource_alert(const struct yaml_node *node, void *target, struct error *error)
{
    static const struct schema_key keys[] = {{"percent", read_percent, IN_THRESHOLD(amount)},
                                             {"for", config_read_timeout, IN_THRESHOLD(window_ms)},
                                             {0}};
    return read_threshold(node, keys, target, error);
}

const struct schema_key config_alert_keys[] = {
    {"denials", read_rate_alert, AT(alerts.rates[RATE_ALERT_DENIALS])},
    {"private_addresses", read_rate_alert, AT(alerts.rates[RATE_ALERT_PRIVATE_ADDRESSES])},
    {"spoofing", read_rate_alert, AT(alerts.rates[RATE_ALERT_SPOOFING])},
    {"dns_tunnel", read_rate_alert, AT(alerts.rates[RATE_ALERT_DNS_TUNNEL])},
    {"upload", read_upload_alert, AT(alerts.upload)},
    {"cpu", read_resource_alert, AT(alerts.resources[VM_RESOURCE_CPU])},
    {"memory", read_resource_alert, AT(alerts.resources[VM_RESOURCE_MEMORY])},
    {"disk", read_resource_alert, AT(alerts.resources[VM_RESOURCE_DISK])},
    {"long_run", read_age, AT(alerts.long_run_ms)},
    {"repeat", config_read_timeout, AT(alerts.repeat_ms)},
    {0},
};

void config_set_audit_defaults(struct config *config)
{
    config->audit.segment_size = 64 * MIB;
    config->audit.checkpoint_ms = MINUTE_MS;
    config->audit.compress_after_ms = DAY_MS;
    config->alerts = (struct alert_settings){
        .rates = {[RATE_ALERT_DENIALS] = {100, MINUTE_MS},
                  [RATE_ALERT_PRIVATE_ADDRESSES] = {1, MINUTE_MS},
                  [RATE_ALERT_SPOOFING] = {1, MINUTE_MS},
                  [RATE_ALERT_DNS_TUNNEL] = {20, MINUTE_MS}},
        .upload = {500 * MIB, 10 * MINUTE_MS},
        .resources = {{90, 10 * MINUTE_MS}, {90, MINUTE_MS}, {90, MINUTE_MS}},
        .long_run_ms = DAY_MS / 2,
        .repeat_ms = 10 * MINUTE_MS,
    };
}
