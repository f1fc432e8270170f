/* The lockfiles of npm (versions 1 to 3), pnpm (5 to 9) and Yarn (all), and .npmrc. */
#include "lib/package/client/client.h"
#include "lib/formats/yaml.h"

#define MODULES "node_modules/"

/* Splits NAME@REST. A scoped name starts with an '@' of its own. */
static bool cut_name(struct slice text, struct slice *name, struct slice *rest)
{
    if (!slice_cut(slice_skip(text, 1), '@', name, rest))
        return false;
    *name = slice_head(text, name->size + 1);
    return true;
}

/* Whether the "version" is really a path, a repository or a workspace. */
static bool is_path_or_url(struct slice version)
{
    return slice_contains(version, ":") || slice_contains(version, "/");
}

/* jansson keeps no line numbers, so search for the first line that has this key. */
static unsigned find_line(struct slice text, const char *key)
{
    char quoted[KIB];
    unsigned number = 1;

    TEXT_FORMAT(quoted, "\"%s\": {", key);
    for (struct slice line; slice_next(&text, '\n', &line); number++)
        if (slice_contains(line, quoted))
            return number;
    return 1;
}

static int read_npm_entry(struct lockfile_reader *reader, struct slice name, const json_t *entry)
{
    struct slice version = slice_of(json_text(entry, "version"));
    const struct slice resolved = slice_of(json_text(entry, "resolved"));

    if (json_text(entry, "name")[0])
        name = slice_of(json_text(entry, "name"));
    if (slice_strip_prefix(&version, "npm:"))
        cut_name(version, &name, &version);
    if (json_is_true(json_object_get(entry, "link")) || is_path_or_url(version) ||
        json_is_true(json_object_get(entry, "inBundle")) ||
        json_is_true(json_object_get(entry, "bundled")) || slice_starts_with(resolved, "git") ||
        slice_starts_with(resolved, "file:") ||
        (version.size == 0 && json_is_true(json_object_get(entry, "optional"))))
        return 0;
    return lockfile_add_pin(reader, name, version) < 0
               ? -EINVAL
               : lockfile_add_checksums(reader, slice_of(json_text(entry, "integrity")));
}

static int read_npm_entries(struct lockfile_reader *reader, struct slice text, json_t *entries,
                            bool by_path)
{
    const char *key;
    json_t *entry;

    json_object_foreach(entries, key, entry) {
        const char *name = key;
        for (const char *found; (found = strstr(name, MODULES));)
            name = found + strlen(MODULES);
        if ((name != key || !by_path) && read_npm_entry(reader, slice_of(name), entry) < 0) {
            reader->line = find_line(text, key);
            return read_npm_entry(reader, slice_of(name), entry);
        }
        if (!by_path &&
            read_npm_entries(reader, text, json_object_get(entry, "dependencies"), false) < 0)
            return -EINVAL;
    }
    return 0;
}

static int read_package_lock(struct lockfile_reader *reader, struct slice text)
{
    json_error_t json_error;
    CLEANUP(json_release) json_t *root = json_parse(text, &json_error);
    const bool by_path = json_count(root, "lockfileVersion") > 1;
    json_t *entries = json_object_get(root, by_path ? "packages" : "dependencies");

    reader->line = root ? 1 : (unsigned)MAX(json_error.line, 1);
    if (!root)
        return FAIL_LOCKFILE(reader, "this is not valid JSON: %s", json_error.text);
    if (json_count(root, "lockfileVersion") == 0 || (by_path && !json_is_object(entries)))
        return FAIL_LOCKFILE(reader, "it lacks 'lockfileVersion' or 'packages'");
    return read_npm_entries(reader, text, entries, by_path);
}

static const struct yaml_node *member_of(const struct yaml_node *map, const char *key)
{
    for (const struct yaml_node *member = map ? map->first : NULL; member; member = member->next)
        if (member->key && slice_is(member->key->text, key))
            return member;
    return NULL;
}

/*
 * An entry's key is /NAME/VERSION_PEERS in format 5, /NAME@VERSION(PEERS) in 6, and NAME@VERSION in
 * 9.
 */
static int read_pnpm_entry(struct lockfile_reader *reader, const struct yaml_node *entry,
                           bool is_format_5)
{
    const struct yaml_node *resolution = member_of(entry, "resolution"),
                           *integrity = member_of(resolution, "integrity");
    struct slice key = entry->key->text, name = key, version = {0};

    reader->line = entry->key->line;
    if (!resolution)
        return FAIL_LOCKFILE(reader, "this package has no resolution");
    slice_strip_prefix(&key, "/");
    slice_cut(key, '(', &key, NULL);
    if (is_format_5 && slice_cut_last(key, '/', &name, &version))
        slice_cut(version, '_', &version, NULL);
    else
        cut_name(key, &name, &version);
    if (!integrity || is_path_or_url(version) || member_of(entry, "version"))
        return 0;
    return lockfile_add_pin(reader, name, version) < 0
               ? -EINVAL
               : lockfile_add_checksums(reader, integrity->text);
}

static int read_pnpm_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(yaml_release) struct yaml_node *documents = NULL;

    if (yaml_parse_data(text, reader->path, &documents, reader->error) < 0)
        return -EINVAL;
    for (const struct yaml_node *root = documents; root; root = root->next) {
        const struct yaml_node *format = member_of(root, "lockfileVersion"),
                               *packages = member_of(root, "packages");
        reader->line = MAX(packages ? packages->line : root->line, 1U);
        if (!format || (packages && packages->kind != NODE_MAP))
            return FAIL_LOCKFILE(reader, "it lacks 'lockfileVersion', or its packages");
        for (const struct yaml_node *entry = packages ? packages->first : NULL; entry;
             entry = entry->next)
            if (read_pnpm_entry(reader, entry, slice_starts_with(format->text, "5")) < 0)
                return -EINVAL;
    }
    return 0;
}

struct yarn_entry {
    unsigned line;
    struct slice request, version, resolved, integrity;
};

static struct slice unquote(struct slice text)
{
    text = slice_trim(text);
    slice_strip_prefix(&text, "\"");
    slice_strip_suffix(&text, "\"");
    return text;
}

/*
 * Yarn 2 and later hash an archive that they build themselves, so their entries pin only the
 * version.
 */
static int finish_yarn_entry(struct lockfile_reader *reader, const struct yarn_entry *entry)
{
    struct slice name = entry->request, range = {0}, fragment = {0};
    char sha1[64];

    reader->line = entry->line;
    if (entry->line == 0 || slice_is(name, "__metadata"))
        return 0;
    cut_name(entry->request, &name, &range);
    if (slice_strip_prefix(&range, "npm:"))
        cut_name(range, &name, &range);
    if (is_path_or_url(range))
        return 0;
    slice_cut_last(entry->resolved, '#', NULL, &fragment);
    TEXT_FORMAT(sha1, "%s%.*s", fragment.size ? "sha1:" : "", SLICE_ARGS(fragment));
    return lockfile_add_pin(reader, name, entry->version) < 0 ||
                   lockfile_add_checksums(reader, entry->integrity) < 0
               ? -EINVAL
               : lockfile_add_checksums(reader, slice_of(sha1));
}

static void read_yarn_field(struct slice line, struct yarn_entry *entry)
{
    struct slice key;

    slice_next_word(&line, &key);
    slice_strip_suffix(&key, ":");
    if (slice_is(key, "version"))
        entry->version = unquote(line);
    else if (slice_is(key, "resolved"))
        entry->resolved = unquote(line);
    else if (slice_is(key, "integrity"))
        entry->integrity = unquote(line);
}

static int read_yarn_lock(struct lockfile_reader *reader, struct slice text)
{
    struct yarn_entry entry = {0};
    struct slice line;

    for (unsigned number = 1; slice_next(&text, '\n', &line); number++) {
        struct slice header = slice_trim(line);
        if (header.size == 0 || header.data[0] == '#' || slice_starts_with(line, "    "))
            continue;
        if (slice_starts_with(line, "  ") && entry.line > 0) {
            read_yarn_field(line, &entry);
            continue;
        }
        reader->line = number;
        if (!slice_strip_suffix(&header, ":") || line.data[0] == ' ')
            return FAIL_LOCKFILE(reader, "expected a package here, such as 'left-pad@^1.0.0:'");
        if (finish_yarn_entry(reader, &entry) < 0)
            return -EINVAL;
        slice_cut(header, ',', &header, NULL);
        entry = (struct yarn_entry){number, .request = unquote(header)};
    }
    return finish_yarn_entry(reader, &entry);
}

static void find_registry_url(struct slice text, struct buffer *url)
{
    buffer_add(url, package_client_find_setting(text, "registry", "REGISTRY"));
}

static const struct lockfile_format lockfiles[] = {
    {"package-lock.json", read_package_lock, "package-lock.json"},
    {"npm-shrinkwrap.json", read_package_lock, NULL},
    {"pnpm-lock.yaml", read_pnpm_lock, "pnpm-lock.yaml"},
    {"yarn.lock", read_yarn_lock, "yarn.lock"},
    {0},
};

const struct package_client npm_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.npmrc /usr/local/etc/npmrc /usr/etc/npmrc /etc/npmrc",
    .find_registry_url = find_registry_url,
};
