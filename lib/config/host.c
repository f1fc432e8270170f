#include "lib/config/host.h"

#include <fcntl.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/config/clients.h"
#include "lib/config/dns.h"
#include "lib/package/stanza.h"

#define HOST_FILE_MAX MIB

static struct registry_root *add_archive(struct registries *registries, struct slice url,
                                         const char *found_in)
{
    struct registry *registry = (struct registry *)registries_find(registries, SLICE("apt"));
    struct registry_root root;
    struct error ignored;

    if (registry_root_parse(url, &root, &ignored) < 0)
        return NULL;
    if (!registry) {
        if (registries->count == ARRAY_SIZE(registries->all))
            return NULL;
        registry = &registries->all[registries->count++];
        registry->ecosystem = ECOSYSTEM_APT;
        TEXT_COPY(registry->name, SLICE("apt"));
        TEXT_COPY(registry->found_in, slice_of(found_in));
    }
    for (size_t i = 0; i < registry->root_count; i++)
        if (strcmp(registry->roots[i].url, root.url) == 0)
            return &registry->roots[i];
    if (registry->root_count == ARRAY_SIZE(registry->roots))
        return NULL;
    registry->roots[registry->root_count] = root;
    return &registry->roots[registry->root_count++];
}

static void add_archives(struct registries *registries, struct slice urls, struct slice suites,
                         const char *found_in)
{
    struct slice url, suite;

    while (slice_next_word(&urls, &url)) {
        struct registry_root *root = add_archive(registries, url, found_in);
        for (struct slice rest = suites; root && slice_next_word(&rest, &suite);)
            registry_root_add_suite(root, suite);
    }
}

void host_add_apt_sources(struct slice text, const char *found_in, struct registries *registries)
{
    struct slice line, type, url, suite, stanza;

    for (struct slice rest = text; slice_next(&rest, '\n', &line);) {
        if (!slice_next_word(&line, &type) || !(slice_is(type, "deb") || slice_is(type, "deb-src")))
            continue;
        if (slice_starts_with(slice_trim(line), "["))
            slice_cut(line, ']', NULL, &line);
        if (slice_next_word(&line, &url) && slice_next_word(&line, &suite))
            add_archives(registries, url, suite, found_in);
    }
    while (stanza_next(&text, &stanza))
        if (!slice_is_nocase(stanza_field(stanza, "Enabled"), "no"))
            add_archives(registries, stanza_field(stanza, "URIs"), stanza_field(stanza, "Suites"),
                         found_in);
}

static void add_apt_file(int root, const char *path, struct registries *registries)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(HOST_FILE_MAX);

    if (file_read(root, path + 1, &text) == 0)
        host_add_apt_sources(buffer_slice(&text), path, registries);
}

static void add_apt_files(int root, struct registries *registries)
{
    CLEANUP(fd_close) int directory = directory_open(root, "etc/apt/sources.list.d");
    CLEANUP(listing_free) struct directory_listing files = {0};
    char path[PATH_MAX];

    add_apt_file(root, "/etc/apt/sources.list", registries);
    if (directory < 0 || directory_list(directory, "", &files) < 0)
        return;
    for (size_t i = 0; i < files.count; i++) {
        struct slice name = slice_of(files.names[i]);
        if ((slice_ends_with(name, ".list") || slice_ends_with(name, ".sources")) &&
            TEXT_FORMAT(path, "/etc/apt/sources.list.d/%s", files.names[i]))
            add_apt_file(root, path, registries);
    }
}

/*
 * Finds Debian's own archive among the apt sources. A vendor's archive may use the same suite name,
 * so prefer the one that also has SUITE-updates, and then one at /debian.
 */
static const struct registry_root *find_debian_mirror(const struct registry *apt, const char *suite)
{
    const struct registry_root *best = NULL;
    char updates[2 * REGISTRY_WORD_MAX];

    TEXT_FORMAT(updates, "%s-updates", suite);
    for (size_t i = 0; apt && i < apt->root_count; i++) {
        const struct registry_root *root = &apt->roots[i];
        if (registry_root_has_suite(root, updates))
            return root;
        if (!best && (root->suite_count == 0 || slice_is(registry_root_path(root), "/debian")))
            best = root;
    }
    return best;
}

static void fill_apt_defaults(int root, struct config *config)
{
    struct registries *registries = &config->registries;
    struct slice mirror = slice_of(config->image.mirror);

    if (!registries_find(registries, SLICE("apt"))) {
        if (mirror.size > 0)
            add_archives(registries, mirror, slice_of(config->image.suite), "image.mirror");
        add_apt_files(root, registries);
    }

    const struct registry_root *debian =
        find_debian_mirror(registries_find(registries, SLICE("apt")), config->image.suite);
    if (mirror.size == 0 && debian)
        TEXT_COPY(config->image.mirror, slice_of(debian->url));
}

void config_fill_from_host(const char *root_path, const char *home, struct config *config)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(HOST_FILE_MAX);
    CLEANUP(fd_close) int root = directory_open(AT_FDCWD, root_path);

    ignore_result(file_read(root, "etc/resolv.conf", &text));
    config_add_resolv_conf(buffer_slice(&text), &config->dns);
    fill_apt_defaults(root, config);
    clients_complete_registries(root, home && home[0] == '/' ? home : NULL, &config->registries);
}
