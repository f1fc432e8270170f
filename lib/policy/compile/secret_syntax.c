#include "lib/policy/compile/secret_syntax.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/formats/units.h"
#include "lib/policy/compile/compiler.h"
#include "lib/policy/public_suffix.h"

enum {
    HOSTS_MAX = 32
};

struct secret_entry {
    struct policy_compiler *compiler;
    const struct yaml_node *variable, *hosts, *from_variable, *from_file, *expires;
    bool is_replaced; /* a policy that extends this one has a secret of the same name */
    size_t host_count;
    struct buffer host_list;
};

/* The message does not quote the text, because a common mistake is to write the value here. */
static int check_variable(const struct yaml_node *node, struct error *error)
{
    if (node->text.size == 0 || node->text.size >= SECRET_NAME_MAX ||
        ascii_is_digit(node->text.data[0]) || !slice_is_alphanumeric_or(node->text, "_"))
        return FAIL_AT(
            node, error,
            "expected a variable's name here, such as API_KEY, with no '$' and no value");
    return 0;
}

static int read_host(const struct yaml_node *node, void *target, struct error *error)
{
    struct secret_entry *entry = target;
    struct policy_builder *builder = &entry->compiler->builder;
    struct rule_spec spec = {.allows = true,
                             .source = node->source,
                             .line = node->line,
                             .secret = (uint8_t)(builder->head.secret_count + 1)};
    const struct pattern *pattern = &spec.pattern;

    if (pattern_parse(node->text, &spec.pattern, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    if (pattern->name.length == 0 || pattern->udp || pattern_is_for_requests(pattern) ||
        slice_ends_with(hostname_slice(&pattern->name), NAME_OF_GATEWAY))
        return FAIL_AT(node, error, "a secret goes to hosts by name, such as api.example.com");

    const struct pattern_breadth breadth = pattern_breadth(pattern);
    if (breadth.kind != BREADTH_ONE_OWNER)
        return FAIL_AT(
            node, error,
            "anyone can get a name under %s, and would be sent the secret; name each host",
            breadth.suffix);
    if (++entry->host_count > HOSTS_MAX)
        return FAIL_AT(node, error, "a secret may have up to %d hosts", HOSTS_MAX);
    buffer_add_text(&entry->host_list, entry->host_count > 1 ? " " : "");
    pattern_format(pattern, &entry->host_list);
    return entry->is_replaced || policy_builder_add_rule(builder, &spec, error) == 0
               ? 0
               : FAIL_LOCATED(node, error, -EINVAL);
}

/* A comma separates two hosts, unless a port follows it. */
static int read_hosts(const struct yaml_node *node, void *entry, struct error *error)
{
    struct slice rest = node->text, piece = {0}, more;
    struct yaml_node host = *node;
    uint16_t port;

    do {
        slice_next(&rest, ',', &piece);
        for (struct slice after = rest;
             slice_next(&after, ',', &more) && port_parse(more, &port) == 0; rest = after)
            piece.size += 1 + more.size;
        host.text = piece;
        if (read_host(&host, entry, error) < 0)
            return -EINVAL;
    } while (rest.size > 0);
    return 0;
}

static int check_source(const struct secret_entry *entry, struct policy_secret *secret,
                        struct error *error)
{
    const struct yaml_node *from = entry->from_file ? entry->from_file : entry->from_variable;

    if (from && !entry->compiler->by_operator)
        return FAIL_AT(
            from, error,
            "only the operator may name a variable or a file; supply the value through the API");
    if (entry->from_file && entry->from_variable)
        return FAIL_AT(from, error, "a value comes from a variable or from a file, not both");
    if (entry->from_file &&
        (!slice_starts_with(from->text, "/") || from->text.size >= SECRET_PATH_MAX))
        return FAIL_AT(from, error,
                       "the gateway reads this file, so give its absolute path, of under %d bytes",
                       SECRET_PATH_MAX);
    if (entry->from_variable && check_variable(from, error) < 0)
        return -EINVAL;
    if (entry->expires && timestamp_parse(entry->expires->text, &secret->expires_us) < 0 &&
        (units_parse_duration(entry->expires->text, &secret->lifetime_ms, error) < 0 ||
         secret->lifetime_ms == 0))
        return FAIL_AT(entry->expires, error,
                       "expected a duration such as 1h, or a time such as 2027-01-05T10:00Z");
    return 0;
}

/* Whether a secret from index `first` on already uses the variable. */
static bool is_taken(const struct policy_builder *builder, uint32_t first, struct slice variable)
{
    for (uint32_t i = first; i < builder->head.secret_count; i++)
        if (slice_is(variable,
                     buffer_slice(&builder->strings).data + builder->head.secrets[i].variable))
            return true;
    return false;
}

static uint32_t add_text_of(struct policy_builder *builder, const struct yaml_node *node)
{
    return policy_builder_add_string(builder, node ? node->text : SLICE(""));
}

static int add_secret(struct secret_entry *entry, const struct yaml_node *node, struct error *error)
{
    struct policy_builder *builder = &entry->compiler->builder;
    struct policy_secret secret = {0};
    char hosts[HOSTS_MAX * 2 * HOSTNAME_LENGTH_MAX];

    if (!entry->variable || !entry->hosts)
        return FAIL_AT(node, error,
                       "a secret needs both, like {env: API_KEY, hosts: [api.example.com]}");
    if (check_variable(entry->variable, error) < 0 || check_source(entry, &secret, error) < 0)
        return -EINVAL;
    entry->host_list = BUFFER_IN(hosts);
    entry->is_replaced = is_taken(builder, 0, entry->variable->text);
    if (is_taken(builder, entry->compiler->earlier_secrets, entry->variable->text))
        return FAIL_AT(entry->variable, error,
                       "this secret is given twice; list all its hosts in one place");
    if (!entry->is_replaced && builder->head.secret_count == POLICY_SECRETS_MAX)
        return FAIL_AT(node, error, "a policy may have up to %d secrets", POLICY_SECRETS_MAX);
    if (schema_read_list(entry->hosts, read_hosts, entry, error) < 0)
        return -EINVAL;
    if (entry->host_count == 0 || entry->host_list.failed)
        return FAIL_AT(entry->hosts, error, "name a few hosts that may be sent the secret");
    if (entry->is_replaced)
        return 0;

    secret.variable = add_text_of(builder, entry->variable);
    secret.from_variable = add_text_of(builder, entry->from_variable);
    secret.from_file = add_text_of(builder, entry->from_file);
    secret.hosts = policy_builder_add_string(builder, buffer_slice(&entry->host_list));
    secret.binding = digest_of(slice_skip(buffer_slice(&builder->strings), secret.variable));
    builder->head.secrets[builder->head.secret_count++] = secret;
    return builder->strings.failed ? FAIL_MEMORY(error) : 0;
}

#define KEEP_NODE(member) schema_keep_node, .offset = offsetof(struct secret_entry, member)

static int read_secret(const struct yaml_node *node, void *compiler, struct error *error)
{
    static const struct schema_key from_keys[] = {
        {"env", KEEP_NODE(from_variable)}, {"file", KEEP_NODE(from_file)}, {0}};
    static const struct schema_key keys[] = {
        {"env", KEEP_NODE(variable)}, {"hosts", KEEP_NODE(hosts)},     {"host", KEEP_NODE(hosts)},
        {"from", .keys = from_keys},  {"expires", KEEP_NODE(expires)}, {0}};
    struct secret_entry entry = {.compiler = compiler};

    if (node->kind == NODE_SCALAR)
        return secrets_read_flag(node, compiler, error);
    return schema_read_map(node, keys, &entry, error) < 0 ? -EINVAL
                                                          : add_secret(&entry, node, error);
}

int secrets_read_list(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_secret, compiler, error);
}

int secrets_read_flag(const struct yaml_node *node, void *compiler, struct error *error)
{
    struct yaml_node variable = *node, hosts = *node;

    if (!slice_cut(node->text, '@', &variable.text, &hosts.text))
        return FAIL_AT(node, error,
                       "write a variable's name and its hosts, like API_KEY@api.example.com");
    return add_secret(
        &(struct secret_entry){.compiler = compiler, .variable = &variable, .hosts = &hosts}, node,
        error);
}
