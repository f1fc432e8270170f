#include "lib/config/host/apt_sources.h"

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/package/stanza.h"

#define SOURCES_FILE_MAX MIB

enum {
    /* Roots that the host's sources leave free: for Debian's archive, updates and security. */
    IMAGE_ROOTS = 3
};

struct apt_sources_reader {
    struct registries *registries;
    const char *found_in;
    int root;         /* of the host's files, or -1 */
    size_t roots_max; /* in the registry */
};

static struct registry *find_apt(struct registries *registries)
{
    return (struct registry *)registries_find(registries, SLICE("apt"));
}

static struct registry_root *add_archive(const struct apt_sources_reader *reader, struct slice url)
{
    struct registries *registries = reader->registries;
    struct registry *registry = find_apt(registries);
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
        TEXT_COPY(registry->found_in, slice_of(reader->found_in));
    }
    for (size_t i = 0; i < registry->root_count; i++)
        if (strcmp(registry->roots[i].url, root.url) == 0)
            return &registry->roots[i];
    if (registry->root_count >= reader->roots_max)
        return NULL;
    registry->roots[registry->root_count] = root;
    return &registry->roots[registry->root_count++];
}

/* Debian's cloud images say mirror+file:PATH. That file lists URLs, of which apt tries the first.
 */
static struct registry_root *add_first_mirror(const struct apt_sources_reader *reader,
                                              struct slice path)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(SOURCES_FILE_MAX);
    struct registry_root *root = NULL;
    char relative[PATH_MAX];
    struct slice line, url;

    while (slice_strip_prefix(&path, "/"))
        continue;
    if (!TEXT_COPY(relative, path) || file_read(reader->root, relative, &text) < 0)
        return NULL;
    for (struct slice rest = buffer_slice(&text); !root && slice_next(&rest, '\n', &line);)
        if (slice_next_word(&line, &url) && slice_starts_with(url, "http"))
            root = add_archive(reader, url);
    return root;
}

static void add_archives(const struct apt_sources_reader *reader, struct slice urls,
                         struct slice suites)
{
    struct slice url, suite;

    while (slice_next_word(&urls, &url)) {
        struct registry_root *root = slice_strip_prefix(&url, "mirror+file:")
                                         ? add_first_mirror(reader, url)
                                         : add_archive(reader, url);
        for (struct slice rest = suites; root && slice_next_word(&rest, &suite);)
            registry_root_add_suite(root, suite);
    }
}

/* Reads both formats: one line for each source, and deb822. */
static void add_sources(const struct apt_sources_reader *reader, struct slice text)
{
    struct slice line, type, url, suite, stanza;

    for (struct slice rest = text; slice_next(&rest, '\n', &line);) {
        if (!slice_next_word(&line, &type) || !(slice_is(type, "deb") || slice_is(type, "deb-src")))
            continue;
        if (slice_starts_with(slice_trim(line), "["))
            slice_cut(line, ']', NULL, &line);
        if (slice_next_word(&line, &url) && slice_next_word(&line, &suite))
            add_archives(reader, url, suite);
    }
    while (stanza_next(&text, &stanza))
        if (!slice_is_nocase(stanza_field(stanza, "Enabled"), "no"))
            add_archives(reader, stanza_field(stanza, "URIs"), stanza_field(stanza, "Suites"));
}

static void add_file(struct apt_sources_reader reader, const char *path)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(SOURCES_FILE_MAX);

    reader.found_in = path;
    if (file_read(reader.root, path + 1, &text) == 0)
        add_sources(&reader, buffer_slice(&text));
}

/* Debian's own file comes early, so that vendors' archives cannot use up the registry's roots. */
static void add_files(struct apt_sources_reader reader)
{
    CLEANUP(fd_close) int directory = directory_open(reader.root, "etc/apt/sources.list.d");
    CLEANUP(listing_free) struct directory_listing files = {0};
    char path[PATH_MAX];

    add_file(reader, "/etc/apt/sources.list");
    add_file(reader, "/etc/apt/sources.list.d/debian.sources");
    if (directory < 0 || directory_list(directory, "", &files) < 0)
        return;
    for (size_t i = 0; i < files.count; i++) {
        struct slice name = slice_of(files.names[i]);
        if ((slice_ends_with(name, ".list") || slice_ends_with(name, ".sources")) &&
            TEXT_FORMAT(path, "/etc/apt/sources.list.d/%s", files.names[i]))
            add_file(reader, path);
    }
}

/* Leaves `codename` empty unless the host is Debian. */
static void read_debian_codename(int root, char codename[REGISTRY_WORD_MAX])
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(SOURCES_FILE_MAX);
    struct slice line, found = {0};
    bool is_debian = false;

    ignore_result(file_read(root, "etc/os-release", &text));
    for (struct slice rest = buffer_slice(&text); slice_next(&rest, '\n', &line);) {
        line = slice_trim(line);
        is_debian |= slice_is(line, "ID=debian");
        if (slice_strip_prefix(&line, "VERSION_CODENAME="))
            found = line;
    }
    text_copy(codename, REGISTRY_WORD_MAX, is_debian ? found : SLICE(""));
}

static bool has_suite(const struct registry_root *root, const char *release, const char *pocket)
{
    char suite[2 * REGISTRY_WORD_MAX];
    return TEXT_FORMAT(suite, "%s%s", release, pocket) && registry_root_has_suite(root, suite);
}

/*
 * An archive that has the host's release of Debian also has the guest's. Vendors use the same
 * release names, but have no -updates or -security, and are seldom at /debian.
 */
static void add_guest_suites(struct registry *apt, const char *host_release, const char *release)
{
    static const char *const pockets[] = {"", "-updates", "-security"};
    char suite[2 * REGISTRY_WORD_MAX];

    for (struct registry_root *root = apt->roots; root < apt->roots + apt->root_count; root++) {
        for (size_t i = 0; i < ARRAY_SIZE(pockets); i++) {
            const bool is_debians = i > 0 || has_suite(root, host_release, "-updates") ||
                                    slice_is(registry_root_path(root), "/debian");
            if (is_debians && has_suite(root, host_release, pockets[i]) &&
                TEXT_FORMAT(suite, "%s%s", release, pockets[i]))
                registry_root_add_suite(root, slice_of(suite));
        }
    }
}

/* A root that the config gives with no suites is taken to be Debian's. */
static const struct registry_root *find_debian_mirror(const struct registry *apt,
                                                      bool is_configured, const char *release)
{
    const struct registry_root *best = NULL;

    for (const struct registry_root *root = apt->roots; root < apt->roots + apt->root_count;
         root++) {
        const bool is_at_debian = slice_is(registry_root_path(root), "/debian");
        if (has_suite(root, release, "-updates"))
            return root;
        if (!best && (is_configured ? root->suite_count == 0 || is_at_debian
                                    : is_at_debian && has_suite(root, release, "")))
            best = root;
    }
    return best;
}

void apt_sources_add_host(int root, struct config *config)
{
    const struct apt_sources_reader reader = {&config->registries, "image.mirror", root,
                                              REGISTRY_ROOTS_MAX - IMAGE_ROOTS};
    char host_release[REGISTRY_WORD_MAX];

    config->image.apt_is_configured = find_apt(&config->registries) != NULL;
    if (!config->image.apt_is_configured) {
        add_archives(&reader, slice_of(config->image.mirror), slice_of(config->image.suite));
        add_files(reader);
    }

    struct registry *apt = find_apt(&config->registries);
    if (!apt)
        return;
    read_debian_codename(root, host_release);
    if (!config->image.apt_is_configured && host_release[0])
        add_guest_suites(apt, host_release, config->image.suite);

    const struct registry_root *debian =
        find_debian_mirror(apt, config->image.apt_is_configured, config->image.suite);
    if (!config->image.mirror[0] && debian)
        TEXT_COPY(config->image.mirror, slice_of(debian->url));
}

void apt_sources_add_image(struct slice text, struct config *config)
{
    if (!config->image.apt_is_configured)
        add_sources(&(struct apt_sources_reader){&config->registries, "the default image", -1,
                                                 REGISTRY_ROOTS_MAX},
                    text);
}
