#include "lib/package/registry.h"

#include "lib/base/text.h"

bool registry_is_word(struct slice text)
{
    return text.size > 0 && text.size < REGISTRY_WORD_MAX && ascii_is_alphanumeric(text.data[0]) &&
           slice_is_alphanumeric_or(text, "._-");
}

int registry_root_parse(struct slice text, struct registry_root *root, struct error *error)
{
    struct registry_root parsed = {0};
    struct url url;

    if (url_parse(text, &url) < 0 && slice_contains(text, "@"))
        return FAIL(error, -EINVAL, "a registry's URL cannot hold credentials");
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

struct slice registry_root_path(const struct registry_root *root)
{
    return slice_of(root->url + root->path_offset);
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

    if (!registry_is_word(suite))
        return false;
    TEXT_COPY(word, suite);
    if (registry_root_has_suite(root, word))
        return true;
    if (root->suite_count == ARRAY_SIZE(root->suites))
        return false;
    return text_copy(root->suites[root->suite_count++], REGISTRY_WORD_MAX, suite);
}

const struct registry *registries_find(const struct registries *registries, const char *name)
{
    for (size_t i = 0; i < registries->count; i++)
        if (slice_is_nocase(slice_of(name), registries->all[i].name))
            return &registries->all[i];
    return NULL;
}

static enum registry_door door_of_root(const struct registry *registry,
                                       const struct registry_root *root,
                                       const struct authority *where)
{
    bool own = authority_same_host(&root->authority, where), further = false;

    for (size_t i = 0; i < registry->host_count; i++)
        further |= name_equal(&registry->hosts[i], &where->name);
    if (!own && !further)
        return DOOR_NONE;
    if (where->port == 0 || where->port == root->clear_port || (further && where->port == 80))
        return DOOR_CLEAR;
    return where->port == 443 || where->port == root->authority.port ? DOOR_TLS : DOOR_NONE;
}

enum registry_door registry_door_at(const struct registry *registry, const struct authority *where)
{
    enum registry_door best = DOOR_NONE;

    for (size_t i = 0; i < registry->root_count && best != DOOR_CLEAR; i++) {
        enum registry_door door = door_of_root(registry, &registry->roots[i], where);
        if (door != DOOR_NONE)
            best = door;
    }
    return best;
}

const struct registry_root *registry_match(const struct registry *registry,
                                           const struct authority *where, struct slice path,
                                           struct slice *below)
{
    const struct registry_root *best = NULL;

    for (size_t i = 0; i < registry->root_count; i++) {
        const struct registry_root *root = &registry->roots[i];
        struct slice rest = path;
        if (door_of_root(registry, root, where) != DOOR_CLEAR ||
            !slice_strip_prefix(&rest, root->url + root->path_offset) ||
            !slice_strip_prefix(&rest, "/") || (best && rest.size >= below->size))
            continue;
        best = root;
        *below = rest;
    }
    return best;
}

bool package_path_is_valid(struct slice path)
{
    struct slice segment;

    if (path.size == 0 || path.size >= PACKAGE_PATH_MAX || slice_ends_with(path, "/") ||
        !slice_is_alphanumeric_or(path, "/._-~+:@!"))
        return false;
    while (slice_next(&path, '/', &segment))
        if (segment.size == 0 || slice_is(segment, ".") || slice_is(segment, ".."))
            return false;
    return true;
}
