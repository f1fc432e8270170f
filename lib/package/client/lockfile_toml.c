/*
 * Reads the TOML lockfiles that have a [[package]] table for each package: uv's, Poetry's and
 * Cargo's.
 */
#include "lib/formats/toml.h"
#include "lib/package/client/client.h"

static int add_files(struct lockfile_reader *reader, const json_t *files)
{
    const json_t *file;
    size_t i;

    json_array_foreach(files, i, file)
        if (add_files(reader, file) < 0)
            return -EINVAL;
    return lockfile_add_checksums(reader, slice_of(json_text(files, "hash")));
}

/* Old lockfiles of Poetry and Cargo keep the hashes in [metadata]. */
static int add_checksums(struct lockfile_reader *reader, const json_t *package,
                         const json_t *metadata)
{
    const char *name = json_text(package, "name"), *checksum = json_text(package, "checksum");
    char text[KIB];

    TEXT_FORMAT(text, "checksum %s %s (%s)", name, json_text(package, "version"),
                json_text(package, "source"));
    checksum = checksum[0] ? checksum : json_text(metadata, text);
    TEXT_FORMAT(text, "%s%s", checksum[0] ? "sha256:" : "", checksum);
    return lockfile_add_checksums(reader, slice_of(text)) < 0 ||
                   add_files(reader, json_object_get(package, "sdist")) < 0 ||
                   add_files(reader, json_object_get(package, "wheels")) < 0 ||
                   add_files(reader, json_object_get(package, "files")) < 0
               ? -EINVAL
               : add_files(reader, json_object_get(json_object_get(metadata, "files"), name));
}

int lockfile_read_toml(struct lockfile_reader *reader, struct slice text,
                       bool (*is_registry)(const json_t *source))
{
    CLEANUP(json_release) json_t *root = NULL;
    const json_t *package;
    size_t i;

    if (toml_parse(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;
    if (!json_is_array(json_object_get(root, "package")))
        return FAIL_LOCKFILE(reader, "there is no [[package]] in it");
    json_array_foreach(json_object_get(root, "package"), i, package) {
        reader->line = (unsigned)json_count(package, TOML_LINE);
        if (is_registry(json_object_get(package, "source")) &&
            (lockfile_add_pin(reader, slice_of(json_text(package, "name")),
                              slice_of(json_text(package, "version"))) < 0 ||
             add_checksums(reader, package, json_object_get(root, "metadata")) < 0))
            return -EINVAL;
    }
    return 0;
}
