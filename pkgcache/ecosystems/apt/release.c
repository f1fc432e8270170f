#include "pkgcache/ecosystems/apt/release.h"

#include "lib/base/text.h"
#include "lib/package/stanza.h"

struct apt_release release_parse(struct slice text)
{
    struct apt_release release = {0};

    if (stanza_next(&text, &release.fields) &&
        slice_starts_with(release.fields, "-----BEGIN PGP SIGNED MESSAGE-----") &&
        !stanza_next(&text, &release.fields))
        release.fields = (struct slice){0};
    release.files = stanza_field(release.fields, "SHA256");
    return release;
}

static bool split_line(struct slice line, struct slice *hash, struct slice *size,
                       struct slice *name)
{
    return slice_next_word(&line, hash) && slice_next_word(&line, size) &&
           slice_next_word(&line, name);
}

bool release_next_file(struct slice *lines, struct slice *name, struct store_object *object)
{
    struct slice line, hash, size;

    while (slice_next(lines, '\n', &line))
        if (split_line(line, &hash, &size, name) && digest_parse(hash, &object->digest) == 0 &&
            slice_to_number(size, 10, INT64_MAX, &object->size) == 0)
            return true;
    return false;
}

static struct slice directory_of(struct slice path)
{
    struct slice directory = {0};

    slice_cut_last(path, '/', &directory, NULL);
    return directory;
}

/* Translates a by-hash path into the file's plain name. Returns any other name unchanged. */
static struct slice resolve_hash(const struct apt_release *release, struct slice name)
{
    struct slice directory, kind, requested_hash, line, hash, size, listed;
    char field[16];

    if (!slice_cut_last(name, '/', &directory, &requested_hash) ||
        !slice_cut_last(directory, '/', &directory, &kind) ||
        !slice_strip_suffix(&directory, "by-hash") || !TEXT_COPY(field, kind) ||
        (directory.size > 0 && !slice_strip_suffix(&directory, "/")))
        return name;
    for (struct slice lines = stanza_field(release->fields, field);
         slice_next(&lines, '\n', &line);)
        if (split_line(line, &hash, &size, &listed) && slice_equal(hash, requested_hash) &&
            slice_equal(directory_of(listed), directory))
            return listed;
    return name;
}

bool release_find(const struct apt_release *release, struct slice name, struct store_object *object)
{
    struct slice lines = release->files, listed;
    struct store_object found;

    name = resolve_hash(release, name);
    while (release_next_file(&lines, &listed, &found)) {
        if (slice_equal(listed, name)) {
            *object = found;
            return true;
        }
    }
    return false;
}

bool release_offers_by_hash(const struct apt_release *release)
{
    return slice_is_nocase(stanza_field(release->fields, "Acquire-By-Hash"), "yes");
}
