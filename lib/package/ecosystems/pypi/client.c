/* The list of Python's lockfiles, Pipenv's among them, and pip's settings. */
#include "lib/package/ecosystems/pypi/lockfiles.h"

static int read_pipenv_entry(struct lockfile_reader *reader, const char *name, const json_t *entry)
{
    struct slice version = slice_of(json_text(entry, "version"));
    const struct slice file = slice_of(json_text(entry, "file"));
    const json_t *hashes = json_object_get(entry, "hashes"), *hash;
    struct slice text;
    int status = 1;
    size_t i;

    if (json_object_get(entry, "path") || (file.size > 0 && pypi_is_local(file)))
        return 0;
    if (hashes && !json_is_array(hashes))
        return FAIL_LOCKFILE(reader, "'hashes' must be a list");
    while (slice_strip_prefix(&version, "="))
        continue;
    if (file.size > 0 || json_object_get(entry, "ref") || json_object_get(entry, "git"))
        status = lockfile_add_url(reader, slice_of(name), file);
    else if (lockfile_add_pin(reader, slice_of(name), version) < 0)
        status = -EINVAL;
    json_array_foreach(hashes, i, hash)
        if (status > 0 && (lockfile_json_hash(reader, hash, &text) < 0 ||
                           lockfile_add_checksums(reader, text) < 0))
            return -EINVAL;
    return status;
}

/* Every member but `_meta` is a group of packages. */
static int read_pipfile_lock(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;
    const char *group_name, *name;
    json_t *group, *entry;

    if (lockfile_parse_json(reader, text, &root) < 0)
        return -EINVAL;
    if (json_object_del(root, "_meta") < 0)
        return FAIL_LOCKFILE(reader, "it lacks '_meta'");
    json_object_foreach(root, group_name, group) {
        if (!json_is_object(group))
            return FAIL_LOCKFILE(reader, "'%.100s' is not a group of packages", group_name);
        json_object_foreach(group, name, entry) {
            reader->key = name;
            if (read_pipenv_entry(reader, name, entry) < 0)
                return -EINVAL;
        }
    }
    return 0;
}

static void find_registry_url(struct slice text, struct buffer *url)
{
    buffer_add(url, package_client_find_setting(text, "index-url", "index_url"));
}

static const struct lockfile_format lockfiles[] = {
    {"*.txt", pypi_read_requirements, "requirements.txt"},
    {"*requirements.lock", pypi_read_requirements, NULL},
    {"*requirements-dev.lock", pypi_read_requirements, NULL},
    {"*uv.lock", pypi_read_toml_lock, "uv.lock"},
    {"*poetry.lock", pypi_read_toml_lock, "poetry.lock"},
    {"*pdm.lock", pypi_read_toml_lock, "pdm.lock"},
    {"*pylock*.toml", pypi_read_pylock, "pylock.toml"},
    {"*Pipfile.lock", read_pipfile_lock, "Pipfile.lock"},
    {0},
};

const struct package_client pypi_client = {
    .lockfiles = lockfiles,
    .project_file = "pyproject.toml",
    .read_tools = pypi_read_pyproject,
    .settings_files = "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf /etc/xdg/pip/pip.conf",
    .find_registry_url = find_registry_url,
};
