#include "lib/config/registries.h"

#include "lib/base/text.h"
#include "lib/package/registry.h"

struct draft {
    struct registry *registry;
    struct registry_root suites; /* given to every root */
    bool typed;
};

int config_read_word(const struct node *node, void *target, struct error *error)
{
    if (schema_read_text(node, target, REGISTRY_WORD_MAX, error) < 0)
        return -EINVAL;
    if (!registry_is_word(slice_of(target)))
        return FAIL_AT(node, error, "'%s' is not a name; use letters, digits, '.', '-' and '_'",
                       node->text.data);
    return 0;
}

static int read_type(const struct node *node, void *target, struct error *error)
{
    struct draft *draft = target;

    draft->typed = true;
    return schema_read_choice(node, ECOSYSTEM_NAMES, &draft->registry->ecosystem, error);
}

static int read_url(const struct node *node, void *target, struct error *error)
{
    struct registry *registry = ((struct draft *)target)->registry;

    if (registry->root_count == ARRAY_SIZE(registry->roots))
        return FAIL_AT(node, error, "a registry has at most %d URLs", REGISTRY_ROOTS_MAX);
    if (registry_root_parse(slice_trim(node->text), &registry->roots[registry->root_count], error) <
        0)
        return FAIL_LOCATED(node, error, -EINVAL);
    registry->root_count++;
    return 0;
}

static int read_urls(const struct node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_url, target, error);
}

static int read_host(const struct node *node, void *target, struct error *error)
{
    struct registry *registry = ((struct draft *)target)->registry;

    if (registry->host_count == ARRAY_SIZE(registry->hosts))
        return FAIL_AT(node, error, "a registry has at most %d hosts", REGISTRY_HOSTS_MAX);
    if (name_parse(slice_trim(node->text), &registry->hosts[registry->host_count]) < 0)
        return FAIL_AT(node, error, "'%s' is not a host name", node->text.data);
    registry->host_count++;
    return 0;
}

static int read_hosts(const struct node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_host, target, error);
}

static int read_suite(const struct node *node, void *target, struct error *error)
{
    char suite[REGISTRY_WORD_MAX];

    if (config_read_word(node, suite, error) < 0)
        return -EINVAL;
    if (!registry_root_add_suite(&((struct draft *)target)->suites, slice_of(suite)))
        return FAIL_AT(node, error, "a registry has at most %d suites", REGISTRY_SUITES_MAX);
    return 0;
}

static int read_suites(const struct node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_suite, target, error);
}

static const struct key registry_keys[] = {
    {"url", .read = read_urls},
    {"urls", .read = read_urls},
    {"type", .read = read_type},
    {"hosts", .read = read_hosts},
    {"suites", .read = read_suites},
    {.name = "auth"},
    {.name = "claims"},
    {.name = "tenants"},
    {0},
};

static int read_registry(const struct node *member, struct registry *registry, struct error *error)
{
    struct draft draft = {.registry = registry};

    if (config_read_word(member->key, registry->name, error) < 0 ||
        schema_read_map(member, registry_keys, &draft, error) < 0)
        return -EINVAL;
    if (!draft.typed && read_type(member->key, &draft, error) < 0)
        return FAIL_AT(member->key, error, "the registry needs a type, one of: " ECOSYSTEM_NAMES);
    if (registry->root_count == 0)
        return FAIL_AT(member->key, error, "the registry needs a url");
    for (size_t root = 0; root < registry->root_count; root++)
        for (size_t i = 0; i < draft.suites.suite_count; i++)
            registry_root_add_suite(&registry->roots[root], slice_of(draft.suites.suites[i]));
    TEXT_FORMAT(registry->found_in, "%s:%u", member->source, member->key->line);
    return 0;
}

int config_read_registries(const struct node *node, void *target, struct error *error)
{
    struct registries *registries = target;

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected registries by name, such as 'apt: {url: ...}'");
    for (const struct node *member = node->first; member; member = member->next) {
        if (registries->count == ARRAY_SIZE(registries->all))
            return FAIL_AT(member->key, error, "more than %d registries", REGISTRIES_MAX);
        if (read_registry(member, &registries->all[registries->count++], error) < 0)
            return -EINVAL;
    }
    return 0;
}
