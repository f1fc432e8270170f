#include "lib/config/registries.h"

#include "lib/config/values.h"
#include "lib/formats/base64.h"

enum {
    BASIC_TEXT_MAX = 8192 /* a username and a password, in base64 */
};

struct registry_auth {
    char username[256], password[CREDENTIAL_TEXT_MAX], token[CREDENTIAL_TEXT_MAX];
};

struct parsed_registry {
    struct registry *registry;
    struct registry_root suites; /* the suites, which are copied to every root */
    bool typed;
    const struct yaml_node *auth, *claims;
};

static int read_type(const struct yaml_node *node, void *target, struct error *error)
{
    struct parsed_registry *parsed = target;

    parsed->typed = true;
    return schema_read_choice(node, ECOSYSTEM_NAMES, &parsed->registry->ecosystem, error);
}

static int read_url(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry *registry = ((struct parsed_registry *)target)->registry;

    if (registry->root_count == ARRAY_SIZE(registry->roots))
        return FAIL_AT(node, error, "a registry has at most %d URLs", REGISTRY_ROOTS_MAX);
    struct slice url = slice_trim(node->text);
    slice_strip_prefix(&url, "sparse+"); /* Cargo's way of writing the URL */
    if (registry_root_parse(url, &registry->roots[registry->root_count], error) < 0)
        return FAIL_LOCATED(node, error, -EINVAL);
    registry->root_count++;
    return 0;
}

static int read_urls(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_url, target, error);
}

static int read_host(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry *registry = ((struct parsed_registry *)target)->registry;

    if (registry->host_count == ARRAY_SIZE(registry->hosts))
        return FAIL_AT(node, error, "a registry has at most %d hosts", REGISTRY_HOSTS_MAX);
    if (hostname_parse(slice_trim(node->text), &registry->hosts[registry->host_count]) < 0)
        return FAIL_AT(node, error, "'%s' is not a host name", node->text.data);
    registry->host_count++;
    return 0;
}

static int read_hosts(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_host, target, error);
}

static int read_suite(const struct yaml_node *node, void *target, struct error *error)
{
    char suite[REGISTRY_WORD_MAX];

    if (config_read_word(node, suite, error) < 0)
        return -EINVAL;
    if (!registry_root_add_suite(&((struct parsed_registry *)target)->suites, slice_of(suite)))
        return FAIL_AT(node, error, "a registry has at most %d suites", REGISTRY_SUITES_MAX);
    return 0;
}

static int read_suites(const struct yaml_node *node, void *target, struct error *error)
{
    return schema_read_list(node, read_suite, target, error);
}

static int read_username(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry_auth *credentials = target;
    return schema_read_text(node, credentials->username, sizeof(credentials->username), error);
}

static int read_auth(const struct yaml_node *node, const struct registry *registry,
                     struct config *config, struct error *error)
{
    static const struct schema_key keys[] = {
        {"token_file", config_read_credential_file,
         .offset = offsetof(struct registry_auth, token)},
        {"token", config_read_credential, .offset = offsetof(struct registry_auth, token)},
        {"username", .read = read_username},
        {"password_file", config_read_credential_file,
         .offset = offsetof(struct registry_auth, password)},
        {"password", config_read_credential, .offset = offsetof(struct registry_auth, password)},
        {0},
    };
    struct registry_auth credentials = {0};
    char pair[sizeof(credentials.username) + sizeof(credentials.password)], basic[BASIC_TEXT_MAX];
    const size_t used = strlen(config->registry_credentials);

    if (schema_read_map(node, keys, &credentials, error) < 0)
        return -EINVAL;
    if (!credentials.token[0] == !credentials.password[0] ||
        !credentials.username[0] != !credentials.password[0])
        return FAIL_AT(node, error, "give a token, or else a username and a password");
    TEXT_FORMAT(pair, "%s:%s", credentials.username, credentials.password);
    base64_encode(slice_of(pair), basic, sizeof(basic));

    const char *scheme = "Basic ";
    if (credentials.token[0])
        scheme = ecosystem_describe(registry->ecosystem)->token_has_no_scheme ? "" : "Bearer ";
    return text_format(config->registry_credentials + used, CREDENTIALS_MAX - used, "%s %s%s\n",
                       registry->name, scheme, credentials.token[0] ? credentials.token : basic)
               ? 0
               : FAIL_AT(node, error, "the registries' credentials take more than %d bytes",
                         CREDENTIALS_MAX);
}

static int add_to_list(const struct yaml_node *node, char list[REGISTRY_LIST_MAX], const char *word,
                       struct error *error)
{
    const size_t used = strlen(list);

    return text_format(list + used, REGISTRY_LIST_MAX - used, "%s ", word)
               ? 0
               : FAIL_AT(node, error, "the list takes more than %d characters", REGISTRY_LIST_MAX);
}

static int read_claim(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry *registry = target;
    const struct package_name glob = ecosystem_normalise_glob(registry->ecosystem, node->text);

    if (!glob.text[0] || (glob.text[0] == '@' && !strpbrk(glob.text, "/*")))
        return FAIL_AT(node, error, "'%s' is not a package's name, or a pattern like \"@acme/*\"",
                       node->text.data);
    return add_to_list(node, registry->claims, glob.text, error);
}

static int read_tenant(const struct yaml_node *node, void *registry, struct error *error)
{
    if (node->text.size == 0 || !slice_is_alphanumeric_or(node->text, "._-"))
        return FAIL_AT(node, error, "'%s' is not a tenant's name", node->text.data);
    return add_to_list(node, ((struct registry *)registry)->tenants, node->text.data, error);
}

static int read_tenants(const struct yaml_node *node, void *target, struct error *error)
{
    struct registry *registry = ((struct parsed_registry *)target)->registry;

    if (schema_read_list(node, read_tenant, registry, error) < 0)
        return -EINVAL;
    return registry->tenants[0] ? 0
                                : FAIL_AT(node, error, "name some tenants, or remove this for all");
}

static int read_sum_database(const struct yaml_node *node, void *parsed, struct error *error)
{
    return config_read_root(node, &((struct parsed_registry *)parsed)->registry->sum_database,
                            error);
}

static const struct schema_key registry_keys[] = {
    {"url", .read = read_urls},
    {"urls", .read = read_urls},
    {"type", .read = read_type},
    {"hosts", .read = read_hosts},
    {"suites", .read = read_suites},
    {"auth", schema_keep_node, .offset = offsetof(struct parsed_registry, auth)},
    {"claims", schema_keep_node, .offset = offsetof(struct parsed_registry, claims)},
    {"tenants", .read = read_tenants},
    {"sumdb", .read = read_sum_database},
    {0},
};

static int read_registry(const struct yaml_node *member, struct config *config, struct error *error)
{
    struct registry *registry = &config->registries.all[config->registries.count++];
    struct parsed_registry parsed = {.registry = registry};

    if (config_read_word(member->key, registry->name, error) < 0 ||
        schema_read_map(member, registry_keys, &parsed, error) < 0)
        return -EINVAL;
    if (!parsed.typed && read_type(member->key, &parsed, error) < 0)
        return FAIL_AT(member->key, error, "the registry needs a type, one of: " ECOSYSTEM_NAMES);
    if (registry->root_count == 0)
        return FAIL_AT(member->key, error, "the registry needs a url");
    if (registry->root_count > 1 && !ecosystem_describe(registry->ecosystem)->has_many_roots)
        return FAIL_AT(member->key, error, "only apt takes several URLs; make a registry for each");
    if ((parsed.claims && schema_read_list(parsed.claims, read_claim, registry, error) < 0) ||
        (parsed.auth && read_auth(parsed.auth, registry, config, error) < 0))
        return -EINVAL;
    for (size_t root = 0; root < registry->root_count; root++)
        for (size_t i = 0; i < parsed.suites.suite_count; i++)
            registry_root_add_suite(&registry->roots[root], slice_of(parsed.suites.suites[i]));
    registry->named_hosts = registry->host_count;
    TEXT_FORMAT(registry->found_in, "%s:%u", member->source, member->key->line);
    return 0;
}

int config_read_advisory_source(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;

    if (slice_contains(node->text, "://"))
        return config_read_root(node, &config->advisories.server, error);
    return slice_ends_with(node->text, ".zip")
               ? config_read_file_path(node, config->advisories.path, error)
               : config_read_directory(node, config->advisories.path, error);
}

int config_read_registries(const struct yaml_node *node, void *target, struct error *error)
{
    const struct registries *registries = &((struct config *)target)->registries;

    if (node->kind != NODE_MAP)
        return FAIL_AT(node, error, "expected registries by name, such as 'apt: {url: ...}'");
    for (const struct yaml_node *member = node->first; member; member = member->next) {
        if (registries->count == ARRAY_SIZE(registries->all))
            return FAIL_AT(member->key, error, "more than %d registries", REGISTRIES_MAX);
        if (read_registry(member, target, error) < 0)
            return -EINVAL;
    }
    return 0;
}
