#include "lib/config/clients.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/config/toml.h"
#include "lib/config/yaml.h"

/* Appends the URL that a file of settings gives, if any. */
typedef void url_finder(struct slice text, struct buffer *url);

/* The last KEY=VALUE with one of these keys, in any section. */
static struct slice find_setting(struct slice text, const char *key, const char *other_spelling)
{
    struct slice line, name, value, found = {0};

    while (slice_next(&text, '\n', &line))
        if (slice_cut(line, '=', &name, &value) &&
            (slice_is(slice_trim(name), key) || slice_is(slice_trim(name), other_spelling)))
            found = slice_trim(value);
    if (slice_strip_prefix(&found, "\""))
        slice_strip_suffix(&found, "\"");
    return found;
}

static void find_for_pip(struct slice text, struct buffer *url)
{
    buffer_add(url, find_setting(text, "index-url", "index_url"));
}

static void find_for_npm(struct slice text, struct buffer *url)
{
    buffer_add(url, find_setting(text, "registry", "REGISTRY"));
}

static void find_for_go(struct slice text, struct buffer *url)
{
    struct slice first = find_setting(text, "GOPROXY", "export GOPROXY");

    slice_cut(first, ',', &first, NULL);
    slice_cut(first, '|', &first, NULL);
    buffer_add(url, first);
}

static void find_for_cargo(struct slice text, struct buffer *url)
{
    CLEANUP(json_release) json_t *root = NULL;

    if (toml_parse(text, "", &root, &(struct error){0}) < 0)
        return;

    const json_t *sources = json_object_get(root, "source");
    const char *name = json_text(json_object_get(sources, "crates-io"), "replace-with");
    const char *index =
        json_text(json_object_get(json_object_get(root, "registries"), name), "index");
    struct slice found =
        slice_of(index[0] ? index : json_text(json_object_get(sources, name), "registry"));
    if (slice_strip_prefix(&found, "sparse+"))
        buffer_add(url, found);
}

/* Takes off `rest` all up to the end of `mark`, and returns what came before it. */
static struct slice take_until(struct slice *rest, const char *mark)
{
    const char *found = rest->size ? memmem(rest->data, rest->size, mark, strlen(mark)) : NULL;
    struct slice before = slice_head(*rest, found ? (size_t)(found - rest->data) : SIZE_MAX);

    *rest = slice_skip(*rest, before.size + strlen(mark));
    return before;
}

static struct slice take_element(struct slice *rest, const char *opening, const char *closing)
{
    take_until(rest, opening);
    return slice_trim(take_until(rest, closing));
}

static void find_for_maven(struct slice text, struct buffer *url)
{
    CLEANUP(buffer_free) struct buffer plain = BUFFER_UP_TO(text.size);

    for (; text.size > 0; take_until(&text, "-->"))
        buffer_add(&plain, take_until(&text, "<!--"));
    for (struct slice rest = buffer_slice(&plain); rest.size > 0 && buffer_size(url) == 0;) {
        struct slice mirror = take_element(&rest, "<mirror>", "</mirror>"), again = mirror;
        struct slice of = take_element(&again, "<mirrorOf>", "</mirrorOf>");
        if (slice_starts_with(of, "*") || slice_starts_with(of, "external:*") ||
            (slice_contains(of, "central") && !slice_contains(of, "!central")))
            buffer_add(url, take_element(&mirror, "<url>", "</url>"));
    }
}

/* The server that has every channel, else the first channel that is a URL. */
static void find_for_conda(struct slice text, struct buffer *url)
{
    CLEANUP(yaml_release) struct node *root = NULL;
    struct slice found = {0};

    if (yaml_parse(text, "", &root, &(struct error){0}) < 0 || root->kind != NODE_MAP)
        return;
    for (const struct node *member = root->first; member; member = member->next) {
        if (slice_is(member->key->text, "channel_alias"))
            found = member->text;
        for (const struct node *item = member->first; item && !found.data; item = item->next)
            if (slice_is(member->key->text, "channels") && slice_contains(item->text, "://"))
                found = item->text;
    }
    buffer_add(url, found);
}

static const struct {
    url_finder *find;
    const char *files; /* the first that gives a URL counts */
} clients[ECOSYSTEM_COUNT] = {
    [ECOSYSTEM_PYPI] =
        {find_for_pip,
         "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf /etc/xdg/pip/pip.conf"},
    [ECOSYSTEM_NPM] = {find_for_npm, "~/.npmrc /usr/local/etc/npmrc /usr/etc/npmrc /etc/npmrc"},
    [ECOSYSTEM_CARGO] = {find_for_cargo, "~/.cargo/config.toml ~/.cargo/config"},
    [ECOSYSTEM_GO] = {find_for_go, "~/.config/go/env /etc/environment"},
    [ECOSYSTEM_CONDA] = {find_for_conda,
                         "~/.mambarc ~/.condarc /etc/conda/.condarc /etc/conda/condarc"},
    [ECOSYSTEM_MAVEN] = {find_for_maven, "~/.m2/settings.xml /etc/maven/settings.xml"},
};

static struct registry *find_default(struct registries *registries, enum ecosystem ecosystem)
{
    return (struct registry *)registries_find(registries,
                                              slice_of(ecosystem_describe(ecosystem)->name));
}

/*
 * Adds the ecosystem's default registry, unless it exists. Credentials in the URL are dropped: they
 * belong to the host's user, and the gateway's own go under `auth` in the config.
 */
static void add_default(struct registries *registries, enum ecosystem ecosystem, struct slice url,
                        const char *found_in)
{
    struct slice rest = url, scheme = take_until(&rest, "://"), host = rest;
    struct registry *registry = &registries->all[registries->count];
    char plain[2 * REGISTRY_URL_MAX];

    slice_cut(rest, '/', &host, NULL);
    if (slice_cut_last(host, '@', &host, NULL))
        rest = slice_skip(rest, host.size + 1);
    TEXT_FORMAT(plain, "%.*s://%.*s", SLICE_ARGS(scheme), SLICE_ARGS(rest));
    if (find_default(registries, ecosystem) || registries->count == ARRAY_SIZE(registries->all) ||
        registry_root_parse(slice_of(plain), &registry->roots[0], &(struct error){0}) < 0)
        return;
    registries->count++;
    registry->root_count = 1;
    registry->ecosystem = ecosystem;
    TEXT_COPY(registry->name, slice_of(ecosystem_describe(ecosystem)->name));
    TEXT_COPY(registry->found_in, slice_of(found_in));
}

static void read_settings(int root, const char *home, enum ecosystem ecosystem,
                          struct registries *registries)
{
    for (struct slice rest = slice_of(clients[ecosystem].files), file;
         slice_next_word(&rest, &file) && !find_default(registries, ecosystem);) {
        CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB), url = text;
        const bool is_personal = slice_strip_prefix(&file, "~");
        char path[PATH_MAX];
        TEXT_FORMAT(path, "%s%.*s", is_personal && home ? home : "", SLICE_ARGS(file));
        if ((is_personal && !home) || file_read(root, path + 1, &text) < 0)
            continue;
        clients[ecosystem].find(buffer_slice(&text), &url);
        add_default(registries, ecosystem, buffer_slice(&url), path);
    }
}

/*
 * Adds the public registry's hosts as aliases, because a guest's clients do not know the host's
 * mirror.
 */
static void add_public_names(struct registry *registry)
{
    const struct ecosystem_facts *facts = ecosystem_describe(registry->ecosystem);
    const bool is_public = slice_is(slice_of(facts->public_url), registry->roots[0].url);
    struct name name;

    for (struct slice rest = slice_of(facts->public_hosts), host; slice_next_word(&rest, &host);)
        if ((is_public || slice_is_nocase(slice_of(registry->name), facts->name)) &&
            name_parse(host, &name) == 0)
            registry_add_host(registry, &name);
    if (is_public && registry->ecosystem == ECOSYSTEM_GO && !registry->sum_database.url[0])
        ignore_result(registry_root_parse(SLICE("https://" GO_SUM_DATABASE),
                                          &registry->sum_database, &(struct error){0}));
}

void clients_complete_registries(int root, const char *home, struct registries *registries)
{
    for (enum ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        read_settings(root, home, ecosystem, registries);
        add_default(registries, ecosystem, slice_of(ecosystem_describe(ecosystem)->public_url),
                    "Postern's defaults");
    }
    for (size_t i = 0; i < registries->count; i++)
        add_public_names(&registries->all[i]);
}

void clients_note_guests_url(enum ecosystem ecosystem, struct slice url, const char *found_in,
                             struct registries *registries)
{
    struct registry *registry = find_default(registries, ecosystem);
    struct url parsed;

    if (!registry)
        add_default(registries, ecosystem, url, found_in);
    else if (url_parse(url, &parsed) == 0 && parsed.authority.name.length > 0)
        registry_add_host(registry, &parsed.authority.name);
}
