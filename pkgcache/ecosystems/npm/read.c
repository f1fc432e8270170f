#include "lib/base/clock.h"
#include "lib/formats/json.h"
#include "pkgcache/ecosystems/npm/manifest.h"
#include "pkgcache/ecosystems/npm/packument.h"

#define VERSIONS_SIZE_MAX (32 * MIB) /* for all versions, with their URLs and hashes */

enum {
    TAGS_SIZE_MAX = 1024, /* for one version */
    TAGGED_VERSIONS_MAX = 1024,
};

/* Times and tags may come before or after the versions, so the items are assembled at the end. */
struct packument_reader {
    json_t *times, *tags; /* keyed by version */
    struct buffer versions;
    bool is_packument;
    char url[ITEM_URL_MAX + 2];
    struct checksums checksums;
    struct npm_manifest manifest;
    char license[LICENSE_TEXT_MAX];
};

static void note_time(struct packument_reader *reader, struct slice version, struct slice text)
{
    uint64_t time_us;

    if (package_version_is_valid(version) && timestamp_parse(text, &time_us) == 0 &&
        json_object_size(reader->times) < VIEW_VERSIONS_MAX)
        json_object_setn_new(reader->times, version.data, version.size,
                             json_integer((json_int_t)time_us));
}

static void note_tag(struct packument_reader *reader, struct slice tag, struct slice version)
{
    const struct slice others =
        json_slice(json_object_getn(reader->tags, version.data, version.size));

    if (package_version_is_valid(version) && slice_is_alphanumeric_or(tag, "._-") &&
        others.size < TAGS_SIZE_MAX && json_object_size(reader->tags) < TAGGED_VERSIONS_MAX)
        json_object_setn_new(reader->tags, version.data, version.size,
                             json_sprintf("%.*s%.*s ", SLICE_ARGS(others), SLICE_ARGS(tag)));
}

static void end_version(struct packument_reader *reader, struct slice version)
{
    const struct buffer *license = &reader->manifest.license;

    buffer_add_prefixed(&reader->versions, version, 2);
    buffer_add_prefixed(&reader->versions, slice_of(reader->url), 2);
    reader->checksums.kinds &= CHECKSUM_PLAIN_BITS;
    checksums_pack(&reader->checksums, &reader->versions);
    buffer_add_prefixed(&reader->versions, license->failed ? SLICE("") : buffer_slice(license), 1);
    buffer_add_integer(&reader->versions, reader->manifest.runs_code, 1);
    reader->url[0] = '\0';
    reader->checksums.kinds = 0;
    reader->manifest = (struct npm_manifest){.license = BUFFER_IN(reader->license)};
}

static bool visit(void *context, struct json_step *step)
{
    struct packument_reader *reader = context;

    reader->is_packument |= json_step_is_at(step, "versions") || json_step_is_at(step, "time");
    if (json_step_is_at(step, "time *")) {
        note_time(reader, step->keys[1], step->text);
    } else if (json_step_is_at(step, "dist-tags *")) {
        note_tag(reader, step->keys[1], step->text);
    } else if (json_step_is_at(step, "versions * dist tarball")) {
        TEXT_COPY(reader->url, step->text);
    } else if (json_step_is_at(step, "versions * dist shasum")) {
        checksums_add(&reader->checksums, CHECKSUM_SHA1, step->text);
    } else if (json_step_is_at(step, "versions * dist integrity")) {
        for (struct slice rest = step->text, word; slice_next_word(&rest, &word);)
            checksums_add_named(&reader->checksums, word);
    } else if (json_step_is_at(step, "versions *") && step->kind == STEP_CLOSE) {
        end_version(reader, step->keys[1]);
    }
    if (step->depth < 3)
        return true;
    return slice_is(step->keys[0], "versions") &&
           (slice_is(step->keys[2], "dist") || npm_manifest_visit(&reader->manifest, step, 2));
}

int npm_build_catalog(struct transform *transform, struct error *error)
{
    CLEANUP(json_release) json_t *times = json_object(), *tags = json_object();
    struct packument_reader reader = {times, tags, .versions = BUFFER_UP_TO(VERSIONS_SIZE_MAX)};

    reader.manifest.license = BUFFER_IN(reader.license);

    int status =
        json_walk_run(&transform->source, &(struct json_walk){visit, .context = &reader}, error);

    if (status == 0 && (!reader.is_packument || reader.versions.failed))
        status = FAIL(error, -EBADMSG, "the index lists no versions, or too many");
    for (struct cursor rest = cursor_over(buffer_slice(&reader.versions));
         status == 0 && cursor_more(&rest);) {
        const struct slice version = cursor_prefixed(&rest, 2);
        struct catalog_item item = {version,
                                    cursor_prefixed(&rest, 2),
                                    json_slice(json_object_getn(tags, version.data, version.size)),
                                    {.name = slice_of(transform->name), .version = version}};
        checksums_unpack(&rest, &item.package.checksums);
        item.package.license = cursor_prefixed(&rest, 1);
        item.package.runs_code = cursor_u8(&rest);
        item.package.published_us =
            (uint64_t)json_integer_value(json_object_getn(times, version.data, version.size));
        catalog_add(transform, &item, false);
    }
    buffer_free(&reader.versions);
    return catalog_finish(transform, status);
}

bool npm_has_tag(const struct catalog_item *item, struct slice tag)
{
    for (struct slice rest = item->extra, word; slice_next_word(&rest, &word);)
        if (slice_equal(word, tag))
            return true;
    return false;
}
