#include "pkgcache/ecosystems/huggingface/revision.h"

#include <inttypes.h>

#include "lib/package/ecosystems/huggingface/layout.h"
#include "pkgcache/index/json_walk.h"

/* The members of the description may come in any order, so its files are read in a second pass. */
struct revision_reader {
    struct transform *transform;
    struct package commit;
    char name[PACKAGE_NAME_MAX], version[PACKAGE_VERSION_MAX];
    struct buffer license;

    struct hub_file {
        char path[PACKAGE_PATH_MAX];
        uint64_t size, pointer_size;
        struct checksums blob;     /* git's id, which for a large file is that of its pointer */
        struct checksums contents; /* only for a large file */
    } file;
    char previous_path[PACKAGE_PATH_MAX];
    bool has_unhashed_file;
};

static bool read_commit(void *context, struct json_step *step)
{
    struct revision_reader *reader = context;
    struct slice text = step->text, asked = slice_of(reader->transform->name);

    if (step->kind != STEP_STRING)
        return step->depth == 0 || json_step_is_at(step, "tags");
    if (json_step_is_at(step, "sha") && hub_is_commit(text))
        TEXT_COPY(reader->version, text);
    /* A repository that has moved answers under its old name too. */
    if (json_step_is_at(step, "id")) {
        struct slice repository = asked;
        hub_take_kind(&repository);
        TEXT_FORMAT(reader->name, "%.*s%.*s",
                    SLICE_ARGS(slice_head(asked, asked.size - repository.size)), SLICE_ARGS(text));
    }
    if (json_step_is_at(step, "tags *") && slice_strip_prefix(&text, "license:"))
        buffer_format(&reader->license, "%s%.*s", buffer_size(&reader->license) > 0 ? " AND " : "",
                      SLICE_ARGS(text));
    return true;
}

/* The Hub lists files in the order of their paths, so a folder's files are together. */
static void add_new_folders(struct revision_reader *reader)
{
    const struct slice path = slice_of(reader->file.path);

    for (size_t size = 1; size < path.size; size++)
        if (path.data[size] == '/' && strncmp(path.data, reader->previous_path, size + 1) != 0)
            catalog_add(reader->transform,
                        &(struct catalog_item){slice_head(path, size), .package = reader->commit},
                        true);
    TEXT_COPY(reader->previous_path, path);
}

static void describe_file(const struct hub_file *file, struct buffer *out)
{
    buffer_add_text(out, "{\"type\":\"file\",\"path\":");
    buffer_add_json_string(out, slice_of(file->path));
    buffer_format(out, ",\"oid\":\"%s\",\"size\":%" PRIu64,
                  checksums_hex(&file->blob, CHECKSUM_GIT).text, file->size);
    if (file->contents.kinds)
        buffer_format(
            out, ",\"lfs\":{\"oid\":\"%s\",\"size\":%" PRIu64 ",\"pointerSize\":%" PRIu64 "}",
            checksums_hex(&file->contents, CHECKSUM_SHA256).text, file->size, file->pointer_size);
    buffer_add_text(out, "}");
}

static void add_file(struct revision_reader *reader)
{
    const struct hub_file *file = &reader->file;
    struct catalog_item item = {slice_of(file->path), .package = reader->commit};
    char storage[8 * PACKAGE_PATH_MAX];
    struct buffer entry = BUFFER_IN(storage);

    reader->has_unhashed_file |= !file->blob.kinds;
    if (!file->blob.kinds)
        return;
    add_new_folders(reader);
    describe_file(file, &entry);
    item.extra = buffer_slice(&entry);
    item.package.size = file->size;
    item.package.checksums = file->contents.kinds ? file->contents : file->blob;
    catalog_add(reader->transform, &item, true);
}

static bool read_files(void *context, struct json_step *step)
{
    struct revision_reader *reader = context;
    struct hub_file *file = &reader->file;

    if (json_step_is_at(step, "siblings *") && step->kind == STEP_OPEN)
        *file = (struct hub_file){0};
    else if (json_step_is_at(step, "siblings *") && step->kind == STEP_CLOSE)
        add_file(reader);
    else if (json_step_is_at(step, "siblings * rfilename") && !TEXT_COPY(file->path, step->text))
        file->path[0] = '\0'; /* no request can have so long a path */
    else if (json_step_is_at(step, "siblings * blobId"))
        checksums_add(&file->blob, CHECKSUM_GIT, step->text);
    else if (json_step_is_at(step, "siblings * lfs sha256"))
        checksums_add(&file->contents, CHECKSUM_SHA256, step->text);
    else if (json_step_is_at(step, "siblings * size"))
        ignore_result(slice_to_number(step->text, 10, INT64_MAX, &file->size));
    else if (json_step_is_at(step, "siblings * lfs pointerSize"))
        ignore_result(slice_to_number(step->text, 10, INT64_MAX, &file->pointer_size));
    return step->depth == 0 || slice_is(step->keys[0], "siblings");
}

static int read_revision(struct transform *transform, struct error *error)
{
    char license[UINT8_MAX];
    struct revision_reader reader = {transform, .license = BUFFER_IN(license)};

    if (json_walk_run(&transform->source, &(struct json_walk){read_commit, .context = &reader},
                      error) < 0)
        return -EBADMSG;
    if (!reader.version[0] ||
        !ecosystem_normalise(transform->ecosystem, slice_of(reader.name)).text[0])
        return FAIL(error, -EBADMSG, "its description of the revision has no valid id or sha");
    reader.commit = (struct package){
        .name = slice_of(reader.name),
        .version = slice_of(reader.version),
        .license = reader.license.failed ? SLICE("") : buffer_slice(&reader.license),
    };
    /* A commit's date is its author's to set. */
    reader.commit.first_seen_us = catalog_note_seen(transform, reader.commit);
    catalog_add(transform, &(struct catalog_item){SLICE(HUB_COMMIT_KEY), .package = reader.commit},
                true);
    if (json_walk_run(&transform->source, &(struct json_walk){read_files, .context = &reader},
                      error) < 0)
        return -EBADMSG;
    return reader.has_unhashed_file
               ? FAIL(error, -EBADMSG, "its description of the revision has a file with no blobId")
               : 0;
}

int hub_build_catalog(struct transform *transform, struct error *error)
{
    return catalog_finish(transform, read_revision(transform, error));
}
