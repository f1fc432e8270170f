#include "lib/policy/compile.h"

#include "lib/base/text.h"
#include "lib/config/schema.h"
#include "lib/policy/builder.h"

struct compiler {
    struct builder builder;
    struct buffer *warnings;
    bool allows; /* which list is being read */
};

/* A rule in its long form, {host: ..., ports: ...}. */
struct long_rule {
    struct written_rule written;
    const struct node *host, *ports;
};

static int check_breadth(struct compiler *compiler, const struct node *node,
                         const struct pattern *pattern, struct error *error)
{
    struct error warning;

    switch (compiler->allows ? pattern_breadth(pattern) : BREADTH_ONE_OWNER) {
    case BREADTH_TOP_LEVEL:
        return FAIL_AT(node, error,
                       "a wildcard over %s lets in anyone who registers a name there; "
                       "name a domain, or allow \"*\" if that is what you mean",
                       pattern->name.text);
    case BREADTH_SHARED:
        error_format(&warning, "anyone can get a name under %s, and receive what the sandbox sends",
                     pattern->name.text);
        node_locate(node, &warning);
        if (compiler->warnings)
            buffer_format(compiler->warnings, "%s\n", warning.text);
        return 0;
    default:
        return 0;
    }
}

static int add_rule(struct compiler *compiler, const struct node *node,
                    struct written_rule *written, struct error *error)
{
    const struct pattern *pattern = &written->pattern;

    written->allows = compiler->allows;
    written->source = node->source;
    written->line = node->line;
    if (written->allows_private && !written->allows)
        return FAIL_AT(node, error,
                       "'private' belongs to allow rules; a deny rule covers every "
                       "address already");
    if (written->allows_private && pattern->scope == SCOPE_ANY)
        return FAIL_AT(node, error,
                       "\"*\" means any public destination; allow private ones by name "
                       "or by address range");
    if (check_breadth(compiler, node, pattern, error) < 0)
        return -EINVAL;
    if (builder_add(&compiler->builder, written, error) < 0)
        return FAIL_LOCATED(node, error, -E2BIG);
    return 0;
}

static int read_pattern(const struct node *node, struct pattern *pattern, struct error *error)
{
    if (node->kind != NODE_SCALAR)
        return FAIL_AT(node, error, "expected a host here, such as api.example.com");
    return pattern_parse(node->text, pattern, error) < 0 ? FAIL_LOCATED(node, error, -EINVAL) : 0;
}

static int read_ports(const struct node *node, void *pattern, struct error *error)
{
    if (pattern_add_ports(pattern, node->text, error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    return 0;
}

static int keep_node(const struct node *node, void *target, struct error *error)
{
    (void)error;
    *(const struct node **)target = node;
    return 0;
}

static int read_protocol(const struct node *node, void *target, struct error *error)
{
    uint32_t choice;
    (void)target;
    return schema_read_choice(node, "tcp", &choice, error);
}

static const struct key long_rule_keys[] = {
    {"host", keep_node, .offset = offsetof(struct long_rule, host)},
    {"ports", keep_node, .offset = offsetof(struct long_rule, ports)},
    {"port", keep_node, .offset = offsetof(struct long_rule, ports)},
    {"private", schema_read_boolean, .offset = offsetof(struct long_rule, written.allows_private)},
    {"protocol", .read = read_protocol},
    {.name = "methods"},
    {.name = "paths"},
    {.name = "inspect"},
    {0},
};

/* YAML reads "example.com: 443", with its space, as a map of one member. */
static bool is_host_and_port(const struct node *map)
{
    const struct node *member = map->first;

    if (!member || member->next)
        return false;
    for (const struct key *key = long_rule_keys; key->name; key++)
        if (slice_is_nocase(member->key->text, key->name))
            return false;

    const struct node *port = member->kind == NODE_LIST && member->first ? member->first : member;
    return slice_contains(member->key->text, ".") || ascii_is_digit(port->text.data[0]);
}

static int read_rule(const struct node *node, void *compiler, struct error *error)
{
    struct long_rule rule = {0};
    struct pattern *pattern = &rule.written.pattern;

    if (node->kind != NODE_MAP) {
        rule.host = node;
    } else if (is_host_and_port(node)) {
        rule.host = node->first->key;
        rule.ports = node->first;
    } else if (schema_read_map(node, long_rule_keys, &rule, error) < 0) {
        return -EINVAL;
    }
    if (!rule.host)
        return FAIL_AT(node, error, "the rule needs a host");
    if (read_pattern(rule.host, pattern, error) < 0)
        return -EINVAL;
    if (rule.ports && pattern->port_count > 0)
        return FAIL_AT(rule.ports, error, "the host has a port already; give ports in one place");
    if (rule.ports && schema_read_list(rule.ports, read_ports, pattern, error) < 0)
        return -EINVAL;
    if (rule.ports && pattern->port_count == 0)
        return FAIL_AT(rule.ports, error, "the list of ports is empty; name some, or remove it");
    return add_rule(compiler, node, &rule.written, error);
}

static int read_allow(const struct node *node, void *compiler, struct error *error)
{
    ((struct compiler *)compiler)->allows = true;
    return schema_read_list(node, read_rule, compiler, error);
}

static int read_deny(const struct node *node, void *compiler, struct error *error)
{
    ((struct compiler *)compiler)->allows = false;
    return schema_read_list(node, read_rule, compiler, error);
}

static int read_registry(const struct node *node, void *compiler, struct error *error)
{
    struct policy *head = &((struct compiler *)compiler)->builder.head;
    struct slice rest = node->text, name = {0};
    char word[REGISTRY_WORD_MAX];

    head->governs_packages = true;
    do {
        slice_next(&rest, ',', &name);
        if (!registry_is_word(slice_trim(name)))
            return FAIL_AT(node, error, "'%s' is not a registry's name, such as apt",
                           node->text.data);
        TEXT_COPY(word, slice_trim(name));
        if (policy_lists_registry(head, word))
            continue;
        if (head->registry_count == ARRAY_SIZE(head->registries))
            return FAIL_AT(node, error, "more than %d registries", REGISTRIES_MAX);
        text_copy(head->registries[head->registry_count++], sizeof(word), slice_of(word));
    } while (rest.size > 0);
    return 0;
}

static int read_registries(const struct node *node, void *compiler, struct error *error)
{
    return schema_read_list(node, read_registry, compiler, error);
}

static const struct key package_keys[] = {
    {"registries", .read = read_registries},
    {.name = "offline"},
    {.name = "min_age"},
    {.name = "unknown_age"},
    {.name = "only"},
    {.name = "lockfiles"},
    {.name = "deny"},
    {.name = "advisories"},
    {.name = "exceptions"},
    {.name = "max_file_size"},
    {.name = "max_total_size"},
    {0},
};

static int read_packages(const struct node *node, void *compiler, struct error *error)
{
    ((struct compiler *)compiler)->builder.head.governs_packages = true;
    if (node->kind != NODE_MAP)
        return read_registries(node, compiler, error);
    return schema_read_map(node, package_keys, compiler, error);
}

static int read_mode(const struct node *node, void *compiler, struct error *error)
{
    uint32_t choice;
    (void)compiler;
    return schema_read_choice(node, "enforce", &choice, error);
}

static int read_connections(const struct node *node, void *compiler, struct error *error)
{
    struct policy *head = &((struct compiler *)compiler)->builder.head;
    return schema_read_number(node, 1, 1000000, &head->connections_max, error);
}

static const struct key egress_keys[] = {
    {"allow", .read = read_allow},
    {"deny", .read = read_deny},
    {.name = "ask"},
    {0},
};

static const struct key network_keys[] = {{"egress", .keys = egress_keys}, {0}};

static const struct key limit_keys[] = {
    {"connections", .read = read_connections},
    {.name = "upload"},
    {.name = "download"},
    {.name = "bandwidth"},
    {.name = "dns_names"},
    {0},
};

static const struct key top_keys[] = {
    {"network", .keys = network_keys},
    {"packages", .read = read_packages},
    {"limits", .keys = limit_keys},
    {"version", .read = schema_read_version},
    {"mode", .read = read_mode},
    {.name = "extends"},
    {.name = "secrets"},
    {0},
};

/* Takes the next line that holds more than a comment. */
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

/* A list with one rule a line is told from YAML by its first line, which has no key or bracket. */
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

static int read_text_as(node_reader *read, struct compiler *compiler, struct node node,
                        struct error *error)
{
    char terminated[1024];

    if (!TEXT_COPY(terminated, node.text))
        return FAIL_AT(&node, error, "this is longer than %zu characters", sizeof(terminated) - 1);
    node.kind = NODE_SCALAR;
    node.text = slice_of(terminated);
    return read(&node, compiler, error);
}

static int read_file(struct compiler *compiler, const char *file, struct slice text,
                     struct error *error)
{
    CLEANUP(yaml_release) struct node *root = NULL;
    struct node line = {.source = file, .column = 1};

    slice_strip_prefix(&text, "\xef\xbb\xbf");
    if (is_plain_list(text)) {
        while (next_plain_line(&text, &line.line, &line.text))
            if (read_text_as(read_allow, compiler, line, error) < 0)
                return -EINVAL;
        return 0;
    }

    int status = yaml_parse(text, file, &root, error);
    if (status < 0)
        return status;
    if (root->kind == NODE_LIST || root->kind == NODE_SCALAR)
        return read_allow(root, compiler, error);
    return schema_read_map(root, top_keys, compiler, error);
}

static int read_flags(struct compiler *compiler, const json_t *source, struct error *error)
{
    static const struct {
        const char *member, *flag;
        node_reader *read;
    } lists[] = {
        {"allow", "--allow", read_allow},
        {"deny", "--deny", read_deny},
        {"packages", "--packages", read_registry},
    };

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        const json_t *list = json_object_get(source, lists[i].member);
        if (list && !json_is_array(list))
            return FAIL(error, -EINVAL, "policy.%s must be an array of strings", lists[i].member);
        for (size_t item = 0; item < json_array_size(list); item++) {
            struct node node = {.source = lists[i].flag,
                                .text = json_slice(json_array_get(list, item))};
            if (!node.text.data)
                return FAIL(error, -EINVAL, "policy.%s must be an array of strings",
                            lists[i].member);
            if (read_text_as(lists[i].read, compiler, node, error) < 0)
                return -EINVAL;
        }
    }
    return 0;
}

static int check_members(const json_t *source, struct error *error)
{
    const char *name;
    json_t *value;

    if (!json_is_object(source))
        return FAIL(error, -EINVAL, "the policy must be an object");
    json_object_foreach((json_t *)source, name, value) {
        bool textual = strcmp(name, "file") == 0 || strcmp(name, "text") == 0;
        if (textual && !json_is_string(value))
            return FAIL(error, -EINVAL, "policy.%s must be a string", name);
        if (!textual && strcmp(name, "allow") != 0 && strcmp(name, "deny") != 0 &&
            strcmp(name, "packages") != 0)
            return FAIL(error, -EINVAL,
                        "unknown member policy.%s; there are file, text, allow, deny "
                        "and packages",
                        name);
    }
    return 0;
}

char *policy_source_text(const json_t *source)
{
    return json_dumps(source, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
}

int policy_compile(const json_t *source, struct policy **policy, struct buffer *warnings,
                   struct error *error)
{
    CLEANUP(free_pointer) char *spelling = policy_source_text(source);
    struct compiler compiler = {.warnings = warnings};
    struct slice path = slice_of(json_text(source, "file"));
    char file[128];

    if (!spelling)
        return FAIL_MEMORY(error);
    /* Every rule's label repeats the name, so a long one keeps only its end. */
    path = slice_skip(path, path.size - MIN(path.size, sizeof(file) - 1));
    text_copy_printable(file, sizeof(file), path.size ? path : SLICE("policy"));

    builder_init(&compiler.builder);
    struct policy *head = &compiler.builder.head;
    head->digest = digest_of(slice_of(spelling));
    TEXT_COPY(head->short_digest, slice_of(digest_format(&head->digest).text));

    int status = check_members(source, error);
    if (status == 0)
        status = read_file(&compiler, file, slice_of(json_text(source, "text")), error);
    if (status == 0)
        status = read_flags(&compiler, source, error);
    if (status == 0)
        status = builder_finish(&compiler.builder, policy, error);
    builder_free(&compiler.builder);
    return status;
}
