#include "lib/package/registry.h"

#include "lib/base/text.h"
#include "lib/formats/glob.h"

bool registry_name_is_valid(struct slice text)
{
    return text.size > 0 && text.size < REGISTRY_WORD_MAX && ascii_is_alphanumeric(text.data[0]) &&
           slice_is_alphanumeric_or(text, "._-");
}

int registry_root_parse(struct slice text, struct registry_root *root, struct error *error)
{
    struct registry_root parsed = {0};
    struct url url;

    if (url_parse(text, &url) < 0 && slice_contains(text, "@"))
        return FAIL(error, -EINVAL,
                    "a registry's URL cannot hold credentials; give them under 'auth'");
    if (url_parse(text, &url) < 0 || !slice_is_alphanumeric_or(url.path, "/._-~+:%@"))
        return FAIL(error, -EINVAL, "'%.*s' is not a URL like http://mirror.example/debian",
                    SLICE_ARGS(text));
    while (slice_strip_suffix(&url.path, "/"))
        continue;

    uint16_t usual_port = url.tls ? 443 : 80;
    if (!TEXT_FORMAT(parsed.url, "%s://%s%.*s", url.tls ? "https" : "http",
                     authority_format(&url.authority, usual_port).text, SLICE_ARGS(url.path)))
        return FAIL(error, -EINVAL, "the URL is longer than %d characters", REGISTRY_URL_MAX - 1);
    parsed.path_offset = (uint16_t)(strlen(parsed.url) - url.path.size);
    parsed.authority = url.authority;
    parsed.clear_port = url.tls ? 80 : url.authority.port;
    *root = parsed;
    return 0;
}

void registry_trim_roots(struct registry *registry)
{
    const char *suffix = ecosystem_describe(registry->ecosystem)->url_suffix;

    for (size_t i = 0; suffix && i < registry->root_count; i++) {
        struct registry_root *root = &registry->roots[i];
        struct slice path = registry_root_path(root);
        slice_strip_suffix(&path, suffix);
        root->url[root->path_offset + path.size] = '\0';
    }
}

struct slice registry_root_path(const struct registry_root *root)
{
    return slice_of(root->url + root->path_offset);
}

const char *registry_mirror_suffix(const struct registry *registry)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(registry->ecosystem);

    if (descriptor->has_many_roots)
        return registry_root_path(&registry->roots[0]).data;
    return descriptor->mirror_suffix ? descriptor->mirror_suffix : "";
}

bool registry_root_has_suite(const struct registry_root *root, const char *suite)
{
    for (size_t i = 0; i < root->suite_count; i++)
        if (strcmp(root->suites[i], suite) == 0)
            return true;
    return false;
}

bool registry_root_add_suite(struct registry_root *root, struct slice suite)
{
    char word[REGISTRY_WORD_MAX];

    if (!registry_name_is_valid(suite))
        return false;
    TEXT_COPY(word, suite);
    if (registry_root_has_suite(root, word))
        return true;
    if (root->suite_count == ARRAY_SIZE(root->suites))
        return false;
    return text_copy(root->suites[root->suite_count++], REGISTRY_WORD_MAX, suite);
}

static bool has_host(const struct registry *registry, const struct hostname *host)
{
    for (size_t i = 0; i < registry->host_count; i++)
        if (hostname_equal(&registry->hosts[i], host))
            return true;
    return false;
}

void registry_add_host(struct registry *registry, const struct hostname *host)
{
    if (registry->host_count < ARRAY_SIZE(registry->hosts) && !has_host(registry, host))
        registry->hosts[registry->host_count++] = *host;
}

const struct registry *registries_find(const struct registries *registries, struct slice name)
{
    for (size_t i = 0; i < registries->count; i++)
        if (slice_is_nocase(name, registries->all[i].name))
            return &registries->all[i];
    return NULL;
}

bool registry_serves_tenant(const struct registry *registry, const char *tenant)
{
    for (struct slice rest = slice_of(registry->tenants), name; slice_next_word(&rest, &name);)
        if (slice_equal(name, slice_of(tenant)))
            return true;
    return !registry->tenants[0];
}

void registries_add_variables(const struct registries *registries, struct buffer *out)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const struct ecosystem_descriptor *descriptor = ecosystem_describe(ecosystem);
        const struct registry *registry = registries_find(registries, slice_of(descriptor->name));
        buffer_add(out, slice_of(descriptor->fixed_variables));
        if (registry && descriptor->registry_variable)
            buffer_format(out, "%s=%s\n", descriptor->registry_variable, registry->roots[0].url);
    }
}

bool claims_match(struct slice claims, struct slice name)
{
    for (struct slice glob; slice_next_word(&claims, &glob);)
        if (glob_matches(glob, name))
            return true;
    return false;
}

const struct registry *registries_find_owner(const struct registries *registries,
                                             enum ecosystem ecosystem, struct slice name)
{
    for (const struct registry *each = registries->all; each < registries->all + registries->count;
         each++)
        if (each->ecosystem == ecosystem && each->claims[0] &&
            claims_match(slice_of(each->claims),
                         slice_of(ecosystem_normalise(ecosystem, name).text)))
            return each;
    return NULL;
}

static bool root_is_at(const struct registry *registry, const struct registry_root *root,
                       const struct authority *where)
{
    const bool is_alias = has_host(registry, &where->name);

    return (is_alias || authority_same_host(&root->authority, where)) &&
           (where->port == 0 || where->port == 443 || where->port == root->clear_port ||
            where->port == root->authority.port || (is_alias && where->port == 80));
}

bool registry_is_at(const struct registry *registry, const struct authority *where)
{
    for (size_t i = 0; i < registry->root_count; i++)
        if (root_is_at(registry, &registry->roots[i], where))
            return true;
    return false;
}

/*
 * Matches if the path starts with `prefix`. A large `weight` ranks a root's full path above other
 * matches.
 */
static void try_prefix(const struct registry_root *root, struct slice prefix, struct slice path,
                       size_t weight, struct registry_match *best)
{
    struct slice below = slice_skip(path, prefix.size);

    if (slice_equal(slice_head(path, prefix.size), prefix) && slice_strip_prefix(&below, "/") &&
        weight + prefix.size > best->rank)
        *best = (struct registry_match){root, below, weight + prefix.size};
}

/*
 * Under an alias host, clients may ask for /debian although the mirror has it at /mirrors/debian.
 * So try each tail of the root's path, and the ecosystem's usual path.
 */
static void try_other_paths(const struct registry *registry, const struct registry_root *root,
                            struct slice path, struct registry_match *best)
{
    struct slice ending = registry_root_path(root);

    for (struct slice rest; slice_cut(slice_skip(ending, 1), '/', NULL, &rest);) {
        ending = slice_skip(ending, ending.size - rest.size - 1);
        try_prefix(root, ending, path, 1, best);
    }
    for (struct slice rest = slice_of(ecosystem_describe(registry->ecosystem)->usual_path), usual;
         slice_next_word(&rest, &usual);)
        try_prefix(root, usual, path, 1, best);
    if (!ecosystem_describe(registry->ecosystem)->has_many_roots)
        try_prefix(root, SLICE(""), path, 1, best);
}

/*
 * Matches a package file by its suffix, because an index may link to files outside the root's path.
 */
static void try_as_file(const struct registry *registry, const struct registry_root *root,
                        struct slice path, struct registry_match *best)
{
    const struct ecosystem_descriptor *descriptor = ecosystem_describe(registry->ecosystem);
    const struct slice own = registry_root_path(root);
    bool is_match = descriptor->lies_beside_root && descriptor->lies_beside_root(path, own);
    size_t shared = 0;

    while (shared < MIN(own.size, path.size) && own.data[shared] == path.data[shared])
        shared++;
    for (struct slice rest = slice_of(descriptor->file_suffixes), suffix;
         slice_next_word(&rest, &suffix);)
        is_match |= path.size > suffix.size &&
                    slice_equal(slice_skip(path, path.size - suffix.size), suffix);
    if (is_match && !best->root)
        *best = (struct registry_match){root, slice_skip(path, 1), 1 + shared};
}

struct registry_match registry_match(const struct registry *registry, const struct authority *where,
                                     struct slice path)
{
    struct registry_match best = {0};

    for (const struct registry_root *root = registry->roots;
         root < registry->roots + registry->root_count; root++) {
        if (where && !root_is_at(registry, root, where))
            continue;
        try_prefix(root, registry_root_path(root), path, REGISTRY_URL_MAX, &best);
        if (!where || has_host(registry, &where->name))
            try_other_paths(registry, root, path, &best);
        try_as_file(registry, root, path, &best);
    }

    const struct ecosystem_descriptor *descriptor = ecosystem_describe(registry->ecosystem);
    if (best.root && descriptor->is_registry_path &&
        !descriptor->is_registry_path(best.relative_path))
        return (struct registry_match){0};
    return best;
}

static bool has_plain_segments(struct slice path)
{
    struct slice segment;

    if (path.size == 0 || path.size >= PACKAGE_PATH_MAX || slice_ends_with(path, "/"))
        return false;
    while (slice_next(&path, '/', &segment))
        if (segment.size == 0 || slice_is(segment, ".") || slice_is(segment, ".."))
            return false;
    return true;
}

bool package_path_is_valid(struct slice path)
{
    return slice_is_alphanumeric_or(path, "/._-~+:@!=") && has_plain_segments(path);
}

bool package_path_is_valid_in(enum ecosystem ecosystem, struct slice path)
{
    char printable[PACKAGE_PATH_MAX];

    if (!ecosystem_describe(ecosystem)->allows_any_file_name)
        return package_path_is_valid(path);
    text_copy_printable(printable, sizeof(printable), path);
    return slice_is(path, printable) && !slice_contains(path, "\\") && has_plain_segments(path);
}
