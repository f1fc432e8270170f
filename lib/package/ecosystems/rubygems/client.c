/* Gemfile.lock, and the source in the settings of gem and Bundler. */
#include "lib/package/client/client.h"
#include "lib/package/ecosystems/rubygems/layout.h"

/* A version's hashes come in a later section, so pins are gathered before they are added. */
struct gemfile_lock {
    struct lockfile_reader *reader;
    struct slice section;
    bool has_known_section;
    json_t *versions; /* {"NAME VERSION": [HASH, ...]}, with one hash for each platform */
};

static void release_lock(struct gemfile_lock *lock)
{
    json_release(&lock->versions);
}

/* Takes "NAME (VERSION[-PLATFORM])" off `line`. */
static int take_gem(struct lockfile_reader *reader, struct slice *line, struct gem_full_name *gem)
{
    const struct slice whole = *line;
    struct slice release = {0};

    if (slice_next_word(line, &gem->name) && slice_next_word(line, &release) &&
        slice_strip_prefix(&release, "(") && slice_strip_suffix(&release, ")") &&
        gem_parse_release(release, gem) && pin_is_valid(reader->ecosystem, gem->name, gem->version))
        return 0;
    return FAIL_LOCKFILE(reader, "'%.*s' is not a gem and its version, like 'rake (13.0.6)'",
                         SLICE_ARGS(slice_head(whole, 200)));
}

/* Returns the version's array of hashes, or NULL if it is not pinned. */
static json_t *find_version(struct gemfile_lock *lock, const struct gem_full_name *gem, bool adds)
{
    char key[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX];

    TEXT_FORMAT(key, "%.*s %.*s", SLICE_ARGS(gem->name), SLICE_ARGS(gem->version));
    if (adds && !json_object_get(lock->versions, key))
        json_object_set_new(lock->versions, key, json_array());
    return json_object_get(lock->versions, key);
}

/* A source has options indented by two spaces, gems by four, and their dependencies by six. */
static int read_source_line(struct gemfile_lock *lock, size_t indent, struct slice line)
{
    struct gem_full_name gem;

    if (indent == 6 || (indent == 2 && slice_contains(line, ":")))
        return 0;
    if (indent != 4)
        return FAIL_LOCKFILE(lock->reader, "a gem must be indented by four spaces");
    if (take_gem(lock->reader, &line, &gem) < 0)
        return -EINVAL;
    if (slice_trim(line).size > 0)
        return FAIL_LOCKFILE(lock->reader, "there is more text after the gem's version");
    if (slice_is(lock->section, "GEM"))
        return find_version(lock, &gem, true) ? 0 : FAIL_MEMORY(lock->reader->error);
    lockfile_add_remark(lock->reader, gem.name,
                        slice_is(lock->section, "PATH")
                            ? "comes from a directory, so no rule applies to it"
                            : "does not come from a registry, so only network rules apply to it");
    return 0;
}

/* Bundler also notes its own hash here, although no source lists Bundler. */
static int read_checksums(struct gemfile_lock *lock, struct slice line)
{
    struct gem_full_name gem;

    if (take_gem(lock->reader, &line, &gem) < 0)
        return -EINVAL;
    line = slice_trim(line);
    for (struct slice word; slice_next(&line, ',', &word);) {
        struct checksums sums = {0};
        if (!checksums_add_named(&sums, word))
            return FAIL_LOCKFILE(lock->reader, "'%.*s' is not a whole hash of a known kind",
                                 SLICE_ARGS(slice_head(word, 150)));

        const bool is_bundler = slice_is(gem.name, "bundler");
        json_t *hashes = find_version(lock, &gem, is_bundler);
        if (!hashes && !is_bundler)
            lockfile_add_remark(lock->reader, gem.name, "has a hash, but is in no GEM section");
        else if (json_array_append_new(hashes, json_stringn(word.data, word.size)) < 0)
            return FAIL_MEMORY(lock->reader->error);
    }
    return 0;
}

static bool is_source(struct slice section)
{
    return slice_is_among(section, "GEM GIT PATH") || slice_is(section, "PLUGIN SOURCE");
}

static int start_section(struct gemfile_lock *lock, struct slice title)
{
    lock->section = title;
    if (!slice_is_alphanumeric_or(title, " "))
        return FAIL_LOCKFILE(lock->reader, "this is not the title of a section, like GEM");
    if (is_source(title) || slice_is_among(title, "CHECKSUMS DEPENDENCIES PLATFORMS"))
        lock->has_known_section = true;
    else if (!slice_is(title, "BUNDLED WITH") && !slice_is(title, "RUBY VERSION"))
        lockfile_add_remark(lock->reader, title, "is an unknown section, and gives no pins");
    return 0;
}

static int read_line(struct gemfile_lock *lock, struct slice line)
{
    size_t indent = 0;

    while (slice_strip_prefix(&line, " "))
        indent++;
    if (slice_trim(line).size == 0)
        return 0;
    if (slice_starts_with(line, "\t"))
        return FAIL_LOCKFILE(lock->reader, "Bundler takes no tab here; indent with spaces");
    line = slice_trim(line);
    if (indent == 0)
        return start_section(lock, line);
    if (lock->section.size == 0)
        return FAIL_LOCKFILE(lock->reader, "this line is in no section");
    if (is_source(lock->section))
        return read_source_line(lock, indent, line);
    if (slice_is(lock->section, "CHECKSUMS"))
        return read_checksums(lock, line);
    if (!slice_is(lock->section, "BUNDLED WITH"))
        return 0;
    /* Bundler installs this version of itself. */
    return gem_parse_release(line, &(struct gem_full_name){0})
               ? lockfile_add_tool(lock->reader, SLICE("bundler"), line)
               : FAIL_LOCKFILE(lock->reader, "this is not a version of Bundler");
}

static int add_pins(const struct gemfile_lock *lock)
{
    const json_t *hashes, *hash;
    const char *key;
    size_t i;

    json_object_foreach(lock->versions, key, hashes) {
        struct slice name = {0}, version = {0};
        slice_cut(slice_of(key), ' ', &name, &version);
        if (lockfile_add_pin(lock->reader, name, version) < 0)
            return -EINVAL;
        json_array_foreach(hashes, i, hash)
            if (lockfile_add_checksums(lock->reader, json_slice(hash)) < 0)
                return -EINVAL;
    }
    return 0;
}

static int read_gemfile_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(release_lock) struct gemfile_lock lock = {reader, .versions = json_object()};

    for (struct slice line; slice_next(&text, '\n', &line); reader->line++)
        if (read_line(&lock, line) < 0)
            return -EINVAL;
    reader->line = 1;
    return lock.has_known_section ? add_pins(&lock)
                                  : FAIL_LOCKFILE(reader, "there is no GEM section in it");
}

/* Uses Bundler's mirror for the public registry, or else gem's first source. */
static void find_registry_url(struct slice text, struct buffer *url)
{
    static const char *const mirror_keys[] = {
        "BUNDLE_MIRROR__ALL",
        "BUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/",
        "BUNDLE_MIRROR__RUBYGEMS__ORG",
    };
    CLEANUP(yaml_release) struct yaml_node *root = NULL;

    if (yaml_parse(text, "", &root, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(mirror_keys) && buffer_size(url) == 0; i++)
        buffer_add(url, yaml_member_text(root, mirror_keys[i]));

    const struct yaml_node *sources = yaml_member(root, ":sources");
    if (buffer_size(url) == 0 && sources && sources->first)
        buffer_add(url, sources->first->text);
}

static const struct lockfile_format lockfiles[] = {
    {"*Gemfile.lock", read_gemfile_lock, "Gemfile.lock"},
    {"*.gemfile.lock", read_gemfile_lock, NULL},
    {"*gems.locked", read_gemfile_lock, NULL},
    {0},
};

const struct package_client rubygems_client = {
    .lockfiles = lockfiles,
    .settings_files = "~/.bundle/config ~/.gemrc ~/.config/gem/gemrc /etc/gemrc",
    .find_registry_url = find_registry_url,
};
