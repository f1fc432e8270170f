#include "lib/config/registries.h"

#include "lib/config/values.h"
#include "lib/formats/base64.h"

enum {
    BASIC_TEXT_MAX = 8192 /* a username and a password, in base64 */
};

struct parsed_auth {
    struct registry_auth *kept;
    char password[CREDENTIAL_TEXT_MAX], token[CREDENTIAL_TEXT_MAX];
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
    struct registry_auth *kept = ((struct parsed_auth *)target)->kept;
    return schema_read_text(node, kept->username, sizeof(kept->username), error);
}

static int read_token_file(const struct yaml_node *node, void *target, struct error *error)
{
    struct parsed_auth *auth = target;

    if (config_read_file_path(node, auth->kept->file, error) < 0)
        return -EINVAL;
    return config_read_credential_file(node, auth->token, error);
}

static int read_password_file(const struct yaml_node *node, void *target, struct error *error)
{
    struct parsed_auth *auth = target;

    if (config_read_file_path(node, auth->kept->file, error) < 0)
        return -EINVAL;
    return config_read_credential_file(node, auth->password, error);
}

/* Replaces the registry's line in `registry_credentials`. Returns 1 if that changes the line. */
static int set_credential(struct config *config, size_t index, const char *secret,
                          struct error *error)
{
    CLEANUP(buffer_free) struct buffer lines = BUFFER_SENSITIVE(CREDENTIALS_MAX - 1);
    const struct registry *registry = &config->registries.all[index];
    const char *username = config->registry_auth[index].username;
    char pair[sizeof(config->registry_auth[0].username) + CREDENTIAL_TEXT_MAX];
    char basic[BASIC_TEXT_MAX], own[REGISTRY_WORD_MAX + BASIC_TEXT_MAX + 16];
    const char *scheme = "Basic ";

    TEXT_FORMAT(pair, "%s:%s", username, secret);
    base64_encode(slice_of(pair), basic, sizeof(basic));
    if (!username[0])
        scheme = ecosystem_describe(registry->ecosystem)->token_has_no_scheme ? "" : "Bearer ";
    TEXT_FORMAT(own, "%s %s%s", registry->name, scheme, username[0] ? basic : secret);
    for (struct slice rest = slice_of(config->registry_credentials), line, owner;
         slice_next(&rest, '\n', &line);) {
        if (slice_is(line, own))
            return 0;
        if (slice_cut(line, ' ', &owner, NULL) && !slice_is(owner, registry->name))
            buffer_format(&lines, "%.*s\n", SLICE_ARGS(line));
    }
    buffer_format(&lines, "%s\n", own);
    if (lines.failed)
        return FAIL(error, -E2BIG, "the registries' credentials take more than %d bytes",
                    CREDENTIALS_MAX);
    TEXT_COPY(config->registry_credentials, buffer_slice(&lines));
    return 1;
}

static int read_auth(const struct yaml_node *node, size_t index, struct config *config,
                     struct error *error)
{
    static const struct schema_key keys[] = {
        {"token_file", .read = read_token_file},
        {"token", config_read_credential, .offset = offsetof(struct parsed_auth, token)},
        {"username", .read = read_username},
        {"password_file", .read = read_password_file},
        {"password", config_read_credential, .offset = offsetof(struct parsed_auth, password)},
        {0},
    };
    struct parsed_auth auth = {.kept = &config->registry_auth[index]};

    if (schema_read_map(node, keys, &auth, error) < 0)
        return -EINVAL;
    if (!auth.token[0] == !auth.password[0] || !auth.kept->username[0] != !auth.password[0])
        return FAIL_AT(node, error, "give a token, or else a username and a password");
    return set_credential(config, index, auth.token[0] ? auth.token : auth.password, error) < 0
               ? FAIL_LOCATED(node, error, -EINVAL)
               : 0;
}

int config_reread_credential(struct config *config, size_t index, struct error *error)
{
    const struct registry_auth *auth = &config->registry_auth[index];
    const struct yaml_node node = {NODE_SCALAR, auth->file, .text = SLICE_OF_FIELD(auth->file)};
    char secret[CREDENTIAL_TEXT_MAX];

    if (config_read_credential_file(&node, secret, error) < 0)
        return -EINVAL;
    return set_credential(config, index, secret, error);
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

static int read_sum_index(const struct yaml_node *node, void *parsed, struct error *error)
{
    return config_read_root(node, &((struct parsed_registry *)parsed)->registry->sum_index, error);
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
    {"index", .read = read_sum_index},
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
        (parsed.auth && read_auth(parsed.auth, config->registries.count - 1, config, error) < 0))
        return -EINVAL;
    for (size_t root = 0; root < registry->root_count; root++)
        for (size_t i = 0; i < parsed.suites.suite_count; i++)
            registry_root_add_suite(&registry->roots[root], slice_of(parsed.suites.suites[i]));
    registry_trim_roots(registry);
    registry->named_hosts = registry->host_count;
    TEXT_FORMAT(registry->found_in, "%s:%u", member->source, member->key->line);
    return 0;
}

int config_read_advisory_source(const struct yaml_node *node, void *target, struct error *error)
{
    struct config *config = target;

    config->advisories.is_configured = true;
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
