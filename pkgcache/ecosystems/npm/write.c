#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/ecosystems/npm/paths.h"
#include "pkgcache/index/json_walk.h"

enum {
    RESTRICTIONS_MAX = 1000
};

struct packument_writer {
    struct index_view *view;
    /* the version for the "latest" tag; empty if there is none to substitute */
    struct slice latest;
    struct slice only;  /* the single version to write; empty to write all */
    struct buffer text; /* holds the latest replacement value */
};

static bool is_prerelease(struct slice version)
{
    slice_cut(version, '+', &version, NULL);
    return slice_contains(version, "-");
}

/*
 * Returns the version tagged "latest" or, if that is hidden, the highest shown release below it.
 * Higher versions are not chosen, because the publisher has not promoted them.
 */
static struct slice find_latest(struct index_view *view)
{
    struct slice tagged = {0}, best = {0};
    struct catalog_item item;

    for (struct slice rest = keyed_records(view->catalog.bytes); catalog_next(&rest, &item);)
        if (npm_has_tag(&item, SLICE("latest")))
            tagged = item.key;
    for (struct slice rest = keyed_records(view->catalog.bytes); view_next(view, &rest, &item);)
        if ((slice_equal(item.key, tagged) || !is_prerelease(item.key)) &&
            semver_compare(item.key, tagged) <= 0 &&
            (best.size == 0 || semver_compare(item.key, best) > 0))
            best = item.key;
    return best;
}

/* Whether a guest that follows the link would get this version from the cache. */
static bool leads_to_cache(const struct index_view *view, struct slice link, struct slice version)
{
    struct npm_tarball_path path;

    return !view->is_mirror &&
           npm_classify_tarball_url(&view->registry, link, slice_of(view->transform.name), version,
                                    &path) != TARBALL_URL_FOREIGN;
}

/*
 * Keeps a tarball's URL if it leads to the cache, so that lockfiles do not change. The usual URL
 * follows the name under which the guest asked, as it would with no gateway: Yarn and pnpm write
 * any other host into their lockfiles.
 */
static void relink(struct packument_writer *writer, struct json_step *step)
{
    const struct index_view *view = writer->view;
    const char *name = view->transform.name;
    const struct slice root = slice_of(view->registry.roots[0].url);
    char usual[2 * PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX + 16];

    TEXT_FORMAT(usual, "/%s/-/%.*s-%.*s.tgz", name, SLICE_ARGS(npm_short_name(slice_of(name))),
                SLICE_ARGS(step->keys[1]));

    const bool is_usual = slice_equal(slice_head(step->text, root.size), root) &&
                          slice_is(slice_skip(step->text, root.size), usual);
    if (!is_usual && leads_to_cache(view, step->text, step->keys[1]))
        return;
    buffer_clear(&writer->text);
    buffer_format(&writer->text, "%s%s", view->base, usual);
    step->text = buffer_slice(&writer->text);
}

/* Adds "policyRestrictions", which npm prints when only a hidden version satisfies a dependency. */
static void explain(struct packument_writer *writer, struct json_step *step)
{
    struct index_view *view = writer->view;
    struct buffer *out = &writer->text;
    size_t count = 0;
    struct catalog_item item;

    if (!view_explain(view)[0])
        return;
    buffer_clear(out);
    buffer_format(out, "\"policyRestrictions\":{\"message\":\"Postern: %s\",\"versions\":{",
                  view_explain(view));
    for (struct slice rest = keyed_records(view->catalog.bytes);
         count < RESTRICTIONS_MAX && catalog_next(&rest, &item);)
        if (!view_shows(view, &item))
            buffer_format(out, "%s\"%.*s\":{\"name\":\"%s\",\"version\":\"%.*s\"}",
                          count++ ? "," : "", SLICE_ARGS(item.key), view->transform.name,
                          SLICE_ARGS(item.key));
    buffer_add_text(out, "}}");
    step->text = out->failed ? SLICE("") : buffer_slice(out);
}

/*
 * Marks a denied version as deprecated. Yarn prints that notice, but not a refused download's
 * reason.
 */
static void deprecate(struct packument_writer *writer, struct json_step *step)
{
    const enum reason reason = view_refuses_key(writer->view, step->keys[1]);

    if (reason == REASON_NONE)
        return;
    buffer_clear(&writer->text);
    buffer_format(&writer->text, "\"deprecated\":\"Postern refuses it (%s): %s\"",
                  reason_describe(reason)->code, reason_describe(reason)->meaning);
    step->text = buffer_slice(&writer->text);
}

static bool visit(void *context, struct json_step *step)
{
    struct packument_writer *writer = context;
    struct index_view *view = writer->view;
    struct catalog_item item;

    if (json_step_is_at(step, "versions * dist tarball") && step->kind == STEP_STRING)
        relink(writer, step);
    if (step->depth == 0 && step->kind == STEP_CLOSE)
        explain(writer, step);
    if (json_step_is_at(step, "versions *") && step->kind == STEP_CLOSE)
        deprecate(writer, step);
    if (json_step_is_at(step, "versions * deprecated") && step->kind != STEP_CLOSE)
        return view_refuses_key(view, step->keys[1]) == REASON_NONE;
    if (step->depth == 0 || step->depth > 2 || step->kind == STEP_CLOSE)
        return true;
    if (writer->only.size > 0)
        return slice_is(step->keys[0], "versions") &&
               (step->depth == 1 || slice_equal(step->keys[1], writer->only));
    if (json_step_is_at(step, "dist-tags latest") && step->kind == STEP_STRING &&
        writer->latest.size > 0)
        step->text = writer->latest;
    if (json_step_is_at(step, "dist-tags *"))
        return view_shows_key(view, step->text, &item);
    if (json_step_is_at(step, "versions *"))
        return view_shows_key(view, step->keys[1], &item);
    if (json_step_is_at(step, "time *"))
        return !catalog_find(view->catalog.bytes, step->keys[1], &item) || view_shows(view, &item);
    return !json_step_is_at(step, "policyRestrictions") || !view_explain(view)[0];
}

static int render(struct packument_writer writer, struct error *error)
{
    struct transform *transform = &writer.view->transform;

    writer.text = BUFFER_UP_TO(MIB);

    int status = json_walk_run(
        &transform->source,
        &(struct json_walk){visit, &writer, false, &transform->out, writer.only.size > 0 ? 2 : 0},
        error);
    buffer_free(&writer.text);
    return status;
}

int npm_render_packument(struct index_view *view, struct error *error)
{
    return render((struct packument_writer){view, .latest = find_latest(view)}, error);
}

int npm_render_manifest(struct index_view *view, struct error *error)
{
    const struct slice version =
        strcmp(view->detail, "latest") == 0 ? find_latest(view) : slice_of(view->detail);

    return version.size > 0 ? render((struct packument_writer){view, .only = version}, error)
                            : FAIL(error, -ENOENT, "no version that passes can be its latest");
}

int npm_render_tags(struct index_view *view, struct error *error)
{
    const struct slice latest = find_latest(view);
    struct buffer *out = &view->transform.out.text;
    size_t count = 0;
    struct catalog_item item;

    (void)error;
    buffer_add_text(out, "{");
    if (latest.size > 0)
        buffer_format(out, "\"latest\":\"%.*s\"", SLICE_ARGS(latest));
    for (struct slice rest = keyed_records(view->catalog.bytes); view_next(view, &rest, &item);)
        for (struct slice tags = item.extra, tag; slice_next_word(&tags, &tag);)
            if (!slice_is(tag, "latest"))
                buffer_format(out, "%s\"%.*s\":\"%.*s\"", count++ || latest.size > 0 ? "," : "",
                              SLICE_ARGS(tag), SLICE_ARGS(item.key));
    buffer_add_text(out, "}\n");
    return 0;
}
