#include "lib/policy/compile/builder.h"

#define STRINGS_MAX (128 * MIB)

void builder_init(struct builder *builder)
{
    memset(builder, 0, sizeof(*builder));
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        builder->head.limits[limit] = UNLIMITED;
    builder->rules = BUFFER_UP_TO(POLICY_RULES_MAX * sizeof(struct rule));
    builder->strings = BUFFER_UP_TO(STRINGS_MAX);
}

void builder_free(struct builder *builder)
{
    buffer_free(&builder->rules);
    buffer_free(&builder->strings);
}

static void note_prefix(struct policy *head, uint8_t bits)
{
    size_t place = 0;

    while (place < head->prefix_count && head->prefixes[place] > bits)
        place++;
    if (place < head->prefix_count && head->prefixes[place] == bits)
        return;
    memmove(head->prefixes + place + 1, head->prefixes + place, head->prefix_count++ - place);
    head->prefixes[place] = bits;
}

static void add_key_and_label(struct builder *builder, const struct written_rule *written,
                              struct rule *rule)
{
    const struct pattern *pattern = &written->pattern;
    struct buffer *strings = &builder->strings;

    rule->key = (uint32_t)buffer_size(strings);
    if (pattern->scope == SCOPE_RANGE) {
        struct range_key key = range_key_for(&pattern->range);
        buffer_add(strings, SLICE_OF_OBJECT(key));
        note_prefix(&builder->head, pattern->range.bits);
    } else {
        buffer_add(strings, name_slice(&pattern->name));
    }
    rule->label = (uint32_t)buffer_size(strings);
    rule->key_size = (uint8_t)(rule->label - rule->key);

    buffer_add_text(strings, written->asks ? "ask " : written->allows ? "allow " : "deny ");
    pattern_format(pattern, strings);
    if (written->line > 0)
        buffer_format(strings, " (%s:%u)", written->source, written->line);
    else
        buffer_format(strings, " (%s)", written->source);
    buffer_add_integer(strings, 0, 1);
}

uint32_t builder_add_string(struct builder *builder, struct slice text)
{
    uint32_t offset = (uint32_t)buffer_size(&builder->strings);

    buffer_add(&builder->strings, text);
    buffer_add_integer(&builder->strings, 0, 1);
    return offset;
}

static void add_path(struct builder *builder, const char *raw, struct rule *rule)
{
    char storage[PATH_PATTERN_MAX];
    struct buffer decoded = BUFFER_IN(storage);
    int readings = path_decode(slice_of(raw), &decoded);

    INVARIANT(readings >= 0);
    builder->head.path_readings |= (unsigned)readings;
    rule->path = builder_add_string(builder, buffer_slice(&decoded));
    rule->path_rank = path_rank(buffer_slice(&decoded));
}

static void add_ports(struct builder *builder, struct rule *rule, struct port_range ports,
                      bool written)
{
    rule->low_port = ports.low;
    rule->high_port = ports.high;
    rule->port_rank = written ? (uint16_t)(UINT16_MAX - 1 - (ports.high - ports.low)) : 0;
    buffer_add(&builder->rules, SLICE_OF_OBJECT(*rule));
}

static int note_udp_ports(struct udp_ports *udp, const struct pattern *pattern, struct error *error)
{
    if (pattern->port_count == 0)
        return FAIL(error, -EINVAL, "a UDP rule needs its ports, as in ntp.example:123/udp");
    for (size_t i = 0; i < pattern->port_count; i++) {
        for (unsigned port = pattern->ports[i].low; port <= pattern->ports[i].high; port++) {
            size_t place = 0;
            while (place < udp->count && udp->ports[place] != port)
                place++;
            if (port == 53)
                return FAIL(error, -EINVAL,
                            "Postern answers all of port 53 itself; allow the "
                            "names that the sandbox needs");
            if (place == POLICY_UDP_PORTS_MAX)
                return FAIL(error, -EINVAL, "a policy may allow UDP on up to %d ports",
                            POLICY_UDP_PORTS_MAX);
            udp->ports[place] = (uint16_t)port;
            udp->count = MAX(udp->count, (uint32_t)place + 1);
        }
    }
    return 0;
}

static void add_each_port(struct builder *builder, struct rule *rule, const struct pattern *pattern)
{
    for (size_t i = 0; i < pattern->port_count; i++)
        add_ports(builder, rule, pattern->ports[i], true);
    if (pattern->port_count > 0)
        return;
    if (rule->allows && !rule->is_implied)
        add_ports(builder, rule, (struct port_range){80, 80}, false);
    add_ports(builder, rule,
              rule->allows ? (struct port_range){443, 443} : (struct port_range){1, UINT16_MAX},
              false);
}

int builder_add(struct builder *builder, const struct written_rule *written, struct error *error)
{
    const struct pattern *pattern = &written->pattern;
    struct rule rule;

    if (pattern->udp && written->allows && note_udp_ports(&builder->head.udp, pattern, error) < 0)
        return -EINVAL;
    builder->head.has_wildcards |=
        written->allows && (pattern->scope == SCOPE_BELOW || pattern->scope == SCOPE_DOMAIN);
    memset(&rule, 0, sizeof(rule));
    rule.on_tcp = !pattern->udp;
    rule.on_udp =
        pattern->udp || written->asks || (!written->allows && !pattern_is_for_requests(pattern));
    rule.grants = written->grants;
    rule.scope = (uint8_t)pattern->scope;
    rule.allows = written->allows;
    rule.asks = written->asks;
    rule.allows_private = written->allows_private;
    rule.inspects = written->inspects;
    rule.methods = pattern->methods;
    rule.is_implied = written->secret > 0;
    add_key_and_label(builder, written, &rule);
    if (pattern->path[0])
        add_path(builder, pattern->path, &rule);
    add_each_port(builder, &rule, pattern);
    if (written->secret) {
        rule.secret = written->secret;
        rule.allows = rule.on_tcp = false;
        add_each_port(builder, &rule, pattern);
    }
    builder->head.written_rules += !written->secret;
    builder->key_count++;
    if (builder->rules.failed || builder->strings.failed)
        return FAIL(error, -E2BIG, "the policy has more than %d pairs of host and port range",
                    POLICY_RULES_MAX);
    return 0;
}

static struct slice key_of(const struct rule *rule, const char *strings)
{
    return (struct slice){strings + rule->key, rule->key_size};
}

static int compare_rules(const void *left, const void *right, void *strings)
{
    const struct rule *a = left, *b = right;
    int order = slice_compare(key_of(a, strings), key_of(b, strings));
    return order ? order : (a->label > b->label) - (a->label < b->label);
}

static int fill_buckets(struct policy *policy, struct error *error)
{
    const char *strings = policy_strings(policy);

    for (uint32_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy_rules(policy)[i];
        uint16_t tag;
        struct rule_group *group = (struct rule_group *)policy_buckets(policy) +
                                   policy_find_bucket(policy, key_of(rule, strings), &tag);
        if (group->count == 0)
            *group = (struct rule_group){i, 0, tag};
        if (++group->count > POLICY_GROUP_MAX)
            return FAIL(
                error, -E2BIG,
                "%s: one host has more than %d ports and paths in rules; use ranges and stars",
                strings + rule->label, POLICY_GROUP_MAX);
    }
    return 0;
}

int builder_finish(struct builder *builder, struct policy **out, struct error *error)
{
    struct policy *head = &builder->head;
    struct slice rules = buffer_slice(&builder->rules), strings = buffer_slice(&builder->strings);

    head->rule_count = (uint32_t)(rules.size / sizeof(struct rule));
    head->strings_size = (uint32_t)strings.size + 1;
    for (head->bucket_count = 1; head->bucket_count <= 2 * builder->key_count;)
        head->bucket_count *= 2;

    struct policy *policy = calloc(1, policy_size(head));
    if (!policy)
        return FAIL_MEMORY(error);
    memcpy(policy, head, sizeof(*head));
    slice_copy(strings, (void *)policy_strings(policy), strings.size);
    if (rules.size > 0) {
        memcpy((void *)policy_rules(policy), rules.data, rules.size);
        qsort_r((void *)policy_rules(policy), policy->rule_count, sizeof(struct rule),
                compare_rules, (void *)policy_strings(policy));
    }

    int status = fill_buckets(policy, error);
    if (status < 0)
        free(policy);
    else
        *out = policy;
    return status;
}
