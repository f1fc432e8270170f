#include "pkgcache/ecosystems/pypi/json_api.h"

#include "lib/formats/json.h"
#include "lib/package/ecosystems/pypi/version.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/index/json_walk.h"

#define DESCRIPTION_SIZE_MAX (8 * MIB) /* for all that is taken from the registry's document */

/* Of the words that PEP 440 allows, only those for pre-releases have any of these. */
static bool is_prerelease(struct slice version)
{
    slice_cut(version, '+', &version, NULL);
    return slice_contains(version, "a") || slice_contains(version, "b") ||
           slice_contains(version, "c") || slice_contains(version, "dev") ||
           slice_contains(version, "pre");
}

/* As on PyPI, a release is preferred to a pre-release, and both to a yanked version. */
static int rank(const struct catalog_item *item)
{
    return (pypi_extra_of(item).is_yanked ? 0 : 2) + !is_prerelease(item->package.version);
}

int pypi_render_version(struct index_view *view, struct error *error)
{
    const struct slice asked = slice_of(view->detail);
    struct slice best = {0};
    struct catalog_item item;
    int best_rank = -1;

    (void)error;
    for (struct slice rest = keyed_records(view->catalog.bytes); view_next(view, &rest, &item);) {
        if (asked.size > 0 && pep440_compare(item.package.version, asked) != 0)
            continue;
        if (rank(&item) > best_rank ||
            (rank(&item) == best_rank && pep440_compare(item.package.version, best) > 0)) {
            best = item.package.version;
            best_rank = rank(&item);
        }
    }
    buffer_format(&view->transform.out.text, "%.*s\n", SLICE_ARGS(best));
    return 0;
}

static json_t *string_or_null(struct slice text)
{
    return text.size > 0 ? json_stringn(text.data, text.size) : json_null();
}

/* The Python tag of a wheel, or "source". */
static struct slice python_version_of(struct slice file)
{
    struct slice tag = SLICE("source");

    if (slice_ends_with(file, ".whl"))
        for (size_t i = 0; i < 3; i++)
            slice_cut_last(file, '-', &file, &tag);
    return tag;
}

static const char *package_type_of(struct slice file)
{
    if (slice_ends_with(file, ".egg"))
        return "bdist_egg";
    return slice_ends_with(file, ".whl") ? "bdist_wheel" : "sdist";
}

static json_t *describe_file(const struct index_view *view, const struct catalog_item *item)
{
    const struct pypi_extra extra = pypi_extra_of(item);
    const struct checksums *sums = &item->package.checksums;
    json_t *digests = json_object();

    for (enum checksum_kind kind = 0; kind < CHECKSUM_PLAIN_KINDS; kind++)
        if (sums->kinds >> kind & 1)
            json_object_set_new(digests, checksum_name(kind),
                                json_string(checksums_hex(sums, kind).text));
    return json_pack(
        "{so ss so ss so so so so so sb so}", "filename", string_or_null(item->key), "url",
        pypi_link_to(view, item).url, "digests", digests, "packagetype", package_type_of(item->key),
        "python_version", string_or_null(python_version_of(item->key)), "requires_python",
        string_or_null(extra.requires_python), "size",
        item->package.size > 0 ? json_integer((json_int_t)item->package.size) : json_null(),
        "upload_time", string_or_null(slice_head(extra.upload_time, strlen("2000-01-01T00:00:00"))),
        "upload_time_iso_8601", string_or_null(extra.upload_time), "yanked", extra.is_yanked,
        "yanked_reason", string_or_null(extra.yank_reason));
}

static void write_value(const json_t *value, struct buffer *out)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    out->failed |= !text;
    buffer_add_text(out, text);
    free(text);
}

static void write_files(struct index_view *view, const json_t *names)
{
    struct index_sink *sink = &view->transform.out;
    struct catalog_item item;
    const json_t *name;
    size_t i;

    buffer_add_text(&sink->text, "[");
    json_array_foreach(names, i, name) {
        if (!sink_drain(sink) || !catalog_find(view->catalog.bytes, json_slice(name), &item))
            return;

        CLEANUP(json_release) json_t *file = describe_file(view, &item);
        buffer_add_text(&sink->text, i > 0 ? "," : "");
        write_value(file, &sink->text);
    }
    buffer_add_text(&sink->text, "]");
}

/* The names of the shown files: of the view's version in `own`, and by version in `releases`. */
static int list_files(struct index_view *view, json_t *own, json_t *releases, struct error *error)
{
    struct catalog_item item;
    size_t count = 0;

    for (struct slice rest = keyed_records(view->catalog.bytes); view_next(view, &rest, &item);) {
        const struct slice version = item.package.version;
        if (++count > VIEW_VERSIONS_MAX)
            return FAIL(error, -EFBIG, "the index lists too many files");
        if (pep440_compare(version, slice_of(view->detail)) == 0 &&
            json_array_append_new(own, string_or_null(item.key)) < 0)
            return FAIL_MEMORY(error);
        if (!releases)
            continue;
        if (!json_object_getn(releases, version.data, version.size))
            json_object_setn_new(releases, version.data, version.size, json_array());
        if (json_array_append_new(json_object_getn(releases, version.data, version.size),
                                  string_or_null(item.key)) < 0)
            return FAIL_MEMORY(error);
    }
    return 0;
}

static bool keep_description(void *context, struct json_step *step)
{
    (void)context;
    return step->depth == 0 ||
           slice_is_among(step->keys[0], "info last_serial ownership vulnerabilities");
}

/* Returns the registry's document without its files, or one with an empty `info`. */
static json_t *read_description(struct index_view *view)
{
    CLEANUP(sink_free) struct index_sink kept = {.text = BUFFER_UP_TO(DESCRIPTION_SIZE_MAX)};
    CLEANUP(json_release) json_t *document = NULL;

    if (json_walk_run(&view->transform.source, &(struct json_walk){keep_description, .out = &kept},
                      &(struct error){0}) == 0)
        document = json_parse_as(buffer_slice(&kept.text), JSON_ALLOW_NUL, NULL);

    const char *version = json_text(json_object_get(document, "info"), "version");
    return version[0] && pep440_compare(slice_of(version), slice_of(view->detail)) == 0
               ? json_incref(document)
               : json_pack("{s{}}", "info");
}

static json_t *describe_from_catalog(const struct index_view *view, const json_t *names)
{
    struct pypi_extra extra = {0};
    struct catalog_item item;

    if (catalog_find(view->catalog.bytes, json_slice(json_array_get(names, 0)), &item))
        extra = pypi_extra_of(&item);
    return json_pack("{ss ss ss sn so sb so}", "name", view->transform.name, "version",
                     view->detail, "summary", "", "requires_dist", "requires_python",
                     string_or_null(extra.requires_python), "yanked", extra.is_yanked,
                     "yanked_reason", string_or_null(extra.yank_reason));
}

/* `releases` is an empty object to list every version in, or NULL. */
static int render(struct index_view *view, json_t *releases, struct error *error)
{
    CLEANUP(json_release) json_t *own = json_array(), *document = read_description(view);
    struct buffer *out = &view->transform.out.text;
    const int status = list_files(view, own, releases, error);
    const char *key, *separator = "";
    json_t *value;

    if (status < 0)
        return status;
    if (json_object_update_missing_new(json_object_get(document, "info"),
                                       describe_from_catalog(view, own)) < 0)
        return FAIL_MEMORY(error);
    buffer_add_text(out, "{");
    json_object_foreach(document, key, value) {
        buffer_format(out, "\"%s\":", key);
        write_value(value, out);
        buffer_add_text(out, ",");
    }
    if (releases) {
        buffer_add_text(out, "\"releases\":{");
        json_object_foreach(releases, key, value) {
            buffer_format(out, "%s\"%s\":", separator, key);
            write_files(view, value);
            separator = ",";
        }
        buffer_add_text(out, "},");
    }
    buffer_add_text(out, "\"urls\":");
    write_files(view, own);
    buffer_add_text(out, "}\n");
    return 0;
}

int pypi_render_release(struct index_view *view, struct error *error)
{
    return render(view, NULL, error);
}

int pypi_render_project(struct index_view *view, struct error *error)
{
    CLEANUP(json_release) json_t *releases = json_object();

    return releases ? render(view, releases, error) : FAIL_MEMORY(error);
}
