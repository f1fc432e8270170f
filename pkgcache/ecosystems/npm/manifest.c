#include "pkgcache/ecosystems/npm/manifest.h"

#include "lib/package/layout.h"

static bool is_truthy(const struct json_step *step)
{
    if (step->kind == STEP_LITERAL)
        return !slice_is_among(step->text, "false null");
    return step->kind == STEP_OPEN || step->text.size > 0;
}

/* Old packages have {"type": NAME} or a list of alternatives, also under "licenses". */
static void note_license(struct npm_manifest *manifest, const struct json_step *step,
                         unsigned depth)
{
    const bool is_whole_field = step->depth == depth + 1;
    const struct slice key = step->keys[step->depth - 1];

    if (slice_is(step->keys[depth], "licenses") && manifest->has_license_field)
        return;
    /* If a field is repeated, clients take the last. */
    if (is_whole_field && is_truthy(step)) {
        buffer_clear(&manifest->license);
        manifest->has_license_field = slice_is(key, "license");
    }
    if (step->kind == STEP_STRING && (is_whole_field || key.size == 0 || slice_is(key, "type")))
        license_append(&manifest->license, "OR", step->text);
}

bool npm_manifest_visit(struct npm_manifest *manifest, const struct json_step *step, unsigned depth)
{
    if (step->depth <= depth)
        return true;

    const struct slice field = step->keys[depth];
    if (slice_is_among(field, "license licenses")) {
        note_license(manifest, step, depth);
        return true;
    }
    /* A client that copies an object may turn "__proto__" into inherited scripts. */
    if (slice_is_among(field, "hasInstallScript __proto__") ||
        (slice_is(field, "scripts") && step->depth == depth + 2 &&
         slice_is_among(step->keys[depth + 1], "preinstall install postinstall __proto__")))
        manifest->runs_code |= is_truthy(step);
    return slice_is(field, "scripts");
}

static bool visit_package_json(void *manifest, struct json_step *step)
{
    return npm_manifest_visit(manifest, step, 0);
}

struct npm_examination {
    struct package_contents *contents;
    bool has_manifest;
};

static int read_package_json(struct npm_examination *examination, struct archive_member *member,
                             bool is_bundled)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    char license[LICENSE_TEXT_MAX];
    struct npm_manifest manifest = {.license = BUFFER_IN(license)};
    struct buffer *licenses = &examination->contents->license;

    if (contents_read(member, &text) < 0)
        return -EBADMSG;

    struct index_source source = {.bytes = buffer_slice(&text)};
    slice_strip_prefix(&source.bytes, UTF8_BYTE_ORDER_MARK);

    const int status = json_walk_run(
        &source, &(struct json_walk){visit_package_json, .context = &manifest}, &(struct error){0});
    examination->contents->runs_code |= status < 0 || manifest.runs_code;
    if (is_bundled)
        return 0;
    /* Some old tarballs have the file twice, and clients differ in which they keep. */
    if (examination->has_manifest && buffer_size(licenses) > 0 &&
        buffer_size(&manifest.license) > 0) {
        buffer_format(licenses, " AND (%.*s)", SLICE_ARGS(buffer_slice(&manifest.license)));
    } else {
        buffer_add(licenses, buffer_slice(&manifest.license));
    }
    licenses->failed |= manifest.license.failed;
    examination->has_manifest = true;
    return 0;
}

static struct slice take_last_segment(struct slice *path)
{
    struct slice segment = {0};

    while (path->size > 0 && (segment.size == 0 || slice_is(segment, ".")))
        segment = layout_take_last(path);
    return slice_is(segment, ".") ? SLICE("") : segment;
}

/* Whether the directory ends in node_modules/NAME or node_modules/@SCOPE/NAME. */
static bool is_bundled_package(struct slice directory)
{
    take_last_segment(&directory);

    struct slice parent = take_last_segment(&directory);
    if (slice_starts_with(parent, "@"))
        parent = take_last_segment(&directory);
    return slice_is_nocase(parent, "node_modules");
}

/* npm also runs the scripts of bundled packages, and builds any that has a binding.gyp. */
static int visit_member(void *context, struct slice path, struct archive_member *member)
{
    struct npm_examination *examination = context;

    /* Each could put a manifest where it is not looked for, and `npm pack` writes none of them. */
    examination->contents->runs_code |=
        contents_is_link(member) || slice_contains(path, "/../") || slice_contains(path, "\\");
    slice_cut(path, '/', NULL, &path);

    const struct slice file = take_last_segment(&path);
    const bool is_bundled = is_bundled_package(path);
    if (!is_bundled && take_last_segment(&path).size > 0)
        return 0;
    examination->contents->runs_code |= slice_is_nocase(file, "binding.gyp");
    return slice_is_nocase(file, "package.json")
               ? read_package_json(examination, member, is_bundled)
               : 0;
}

int npm_examine(struct slice file, struct package_contents *contents)
{
    struct npm_examination examination = {.contents = contents};
    const int status = contents_walk(file, visit_member, &examination);

    return status == 0 && !examination.has_manifest ? -EBADMSG : status;
}
