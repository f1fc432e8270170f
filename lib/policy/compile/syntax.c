#include "lib/policy/compile/syntax.h"

#include "lib/base/text.h"
#include "lib/formats/units.h"
#include "lib/policy/compile/network_syntax.h"
#include "lib/policy/compile/secret_syntax.h"

#define BANDWIDTH_MAX (1024 * GIB)

enum {
    CONNECTIONS_MAX = 1000000,
    LINE_SIZE_MAX = 1024, /* of a flag's value, or a line of a plain list */
};

/* A policy is read before its parents, so the first value read for a scalar key wins. */
static int read_mode(const struct yaml_node *node, void *target, struct error *error)
{
    struct policy_compiler *compiler = target;
    uint32_t choice;

    if (schema_read_choice(node, "enforce observe", &choice, error) < 0)
        return -EINVAL;
    if (!compiler->has_mode)
        compiler->builder.head.observes = choice == 1;
    compiler->has_mode = true;
    return 0;
}

static int set_limit(void *limit, uint64_t value)
{
    if (*(uint64_t *)limit == UNLIMITED)
        *(uint64_t *)limit = MIN(value, (uint64_t)INT64_MAX);
    return 0;
}

static int read_connections(const struct yaml_node *node, void *limit, struct error *error)
{
    uint32_t count;
    return schema_read_number(node, 1, CONNECTIONS_MAX, &count, error) < 0
               ? -EINVAL
               : set_limit(limit, count);
}

static int read_names(const struct yaml_node *node, void *limit, struct error *error)
{
    uint32_t count;
    return schema_read_number(node, 0, POLICY_NAMES_MAX, &count, error) < 0
               ? -EINVAL
               : set_limit(limit, count);
}

static int read_byte_limit(const struct yaml_node *node, void *limit, struct error *error)
{
    uint64_t size;
    return schema_read_size(node, &size, error) < 0 ? -EINVAL : set_limit(limit, size);
}

static int read_bandwidth(const struct yaml_node *node, void *limit, struct error *error)
{
    struct slice text = slice_trim(node->text);
    uint64_t size;

    slice_strip_suffix(&text, "/s");
    /* "50Mb/s" means bits to some and bytes to others. */
    if ((slice_ends_with(text, "b") && !slice_ends_with(text, "ib")) ||
        units_parse_size(slice_trim(text), &size, error) < 0 || size < KIB || size > BANDWIDTH_MAX)
        return FAIL_AT(node, error,
                       "'%s' is not a rate in bytes from 1KiB/s up; write it like 50MiB/s",
                       node->text.data);
    return set_limit(limit, size);
}

static int add_parent(const struct yaml_node *node, void *target, struct error *error)
{
    struct policy_parents *parents = target;

    if (node->kind != NODE_SCALAR || node->text.size == 0)
        return FAIL_AT(node, error, "expected a policy's name or path here, such as github");
    if (parents->count == ARRAY_SIZE(parents->nodes))
        return FAIL_AT(node, error, "a policy may extend up to %zu others", parents->count);
    parents->nodes[parents->count++] = node;
    return 0;
}

static int read_extends(const struct yaml_node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, add_parent, ((struct policy_compiler *)compiler)->parents, error);
}

#define LIMIT_AT(name) .offset = offsetof(struct policy_compiler, builder.head.limits[LIMIT_##name])

static const struct schema_key egress_keys[] = {
    {"allow", .read = network_read_allow},
    {"deny", .read = network_read_deny},
    {"ask", .read = network_read_ask},
    {0},
};

static const struct schema_key network_keys[] = {
    {"egress", .keys = egress_keys},
    {"inspect", .read = network_read_inspect},
    {0},
};

static const struct schema_key limit_keys[] = {
    {"connections", read_connections, LIMIT_AT(CONNECTIONS)},
    {"upload", read_byte_limit, LIMIT_AT(UPLOAD)},
    {"download", read_byte_limit, LIMIT_AT(DOWNLOAD)},
    {"bandwidth", read_bandwidth, LIMIT_AT(BANDWIDTH)},
    {"dns_names", read_names, LIMIT_AT(NAMES)},
    {0},
};

static const struct schema_key top_keys[] = {
    {"network", .keys = network_keys},
    {"packages", .read = packages_read_section},
    {"limits", .keys = limit_keys},
    {"version", .read = schema_read_version},
    {"mode", .read = read_mode},
    {"extends", .read = read_extends},
    {"secrets", .read = secrets_read_list},
    {0},
};

/* Takes the next line that is neither blank nor only a comment. */
static bool next_plain_line(struct slice *rest, unsigned *number, struct slice *line)
{
    while (slice_next(rest, '\n', line)) {
        ++*number;
        slice_cut(*line, '#', line, NULL);
        *line = slice_trim(*line);
        if (line->size > 0)
            return true;
    }
    return false;
}

/* Tells a plain list of rules from YAML by its first line, which has no YAML key or bracket. */
static bool is_plain_list(struct slice text)
{
    struct slice line, key;
    unsigned number = 0;

    if (!next_plain_line(&text, &number, &line) || strchr("-{\"'%", line.data[0]))
        return false;
    if (line.data[0] == '[')
        return slice_contains(line, "]:") ||
               (slice_contains(line, "::") && !slice_contains(line, ","));
    if (!slice_cut(line, ':', &key, &line))
        return true;
    return !slice_is_alphanumeric_or(key, "_ \t") ||
           (line.size > 0 && !strchr(" \t[{", line.data[0]));
}

static int read_text_as(schema_reader *read, struct policy_compiler *compiler,
                        struct yaml_node node, struct error *error)
{
    char terminated[LINE_SIZE_MAX];

    if (!TEXT_COPY(terminated, node.text))
        return FAIL_AT(&node, error, "this is longer than %zu characters", sizeof(terminated) - 1);
    node.kind = NODE_SCALAR;
    node.text = slice_of(terminated);
    return read(&node, compiler, error);
}

int syntax_read_flag(struct policy_compiler *compiler, enum policy_flag flag, const char *source,
                     struct slice text, struct error *error)
{
    static schema_reader *const readers[] = {
        [FLAG_ALLOW] = network_read_allow,
        [FLAG_DENY] = network_read_deny,
        [FLAG_ASK] = network_read_ask,
        [FLAG_PACKAGES] = packages_read_registries,
        [FLAG_SECRET] = secrets_read_flag,
        [FLAG_MODE] = read_mode,
        [FLAG_PASSTHROUGH] = network_read_passthrough,
        [FLAG_INSPECT] = network_read_inspect,
    };
    return read_text_as(readers[flag], compiler, (struct yaml_node){.source = source, .text = text},
                        error);
}

static int read_plain_list(struct policy_compiler *compiler, const char *file, struct slice text,
                           struct error *error)
{
    struct yaml_node line = {.source = file, .column = 1};
    int status = 0;

    while (next_plain_line(&text, &line.line, &line.text)) {
        if (read_text_as(network_read_allow, compiler, line, error) == 0)
            continue;
        status = -EINVAL;
        if (!mistakes_add(compiler->mistakes, error))
            break;
    }
    return status;
}

/* A ceiling whose `network` only sets `inspect` says nothing about where a sandbox may go. */
static bool is_egress_section(const struct yaml_node *member)
{
    const struct yaml_node *first = member->first;

    return slice_is_nocase(member->key->text, "network") &&
           !(member->kind == NODE_MAP && first && !first->next &&
             slice_is_nocase(first->key->text, "inspect"));
}

int syntax_read_file(struct policy_compiler *compiler, const char *file, struct slice text,
                     struct policy_parents *parents, struct error *error)
{
    slice_strip_prefix(&text, UTF8_BYTE_ORDER_MARK);
    if (is_plain_list(text))
        return read_plain_list(compiler, file, text, error);

    int status = yaml_parse(text, file, &parents->document, error);
    if (status < 0)
        return status;

    const struct yaml_node *root = parents->document;
    schema_collect_mistakes(parents->document, compiler->mistakes);
    if (root->kind == NODE_LIST || root->kind == NODE_SCALAR)
        return network_read_allow(root, compiler, error);
    for (const struct yaml_node *member = root->first; member; member = member->next)
        compiler->has_network |= is_egress_section(member);
    compiler->parents = parents;
    return schema_read_map(root, top_keys, compiler, error);
}
