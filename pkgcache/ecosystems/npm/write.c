#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/index/json_walk.h"

enum {
    RESTRICTIONS_MAX = 1000
};

struct writing {
    struct view *view;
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
static struct slice find_latest(struct view *view)
{
    struct slice tagged = {0}, best = {0};
    struct item item;

    for (struct slice rest = keyed_records(view->catalog.whole); catalog_next(&rest, &item);)
        if (npm_has_tag(&item, SLICE("latest")))
            tagged = item.key;
    for (struct slice rest = keyed_records(view->catalog.whole); view_next(view, &rest, &item);)
        if ((slice_equal(item.key, tagged) || !is_prerelease(item.key)) &&
            semver_compare(item.key, tagged) <= 0 &&
            (best.size == 0 || semver_compare(item.key, best) > 0))
            best = item.key;
    return best;
}

/*
 * Points a tarball's URL at the cache. A URL that already leads there is kept, so that lockfiles do
 * not change.
 */
static void relink(struct writing *writing, struct step *step)
{
    const char *name = writing->view->derivation.name;
    struct buffer *url = &writing->text;
    char file[PACKAGE_NAME_MAX + PACKAGE_VERSION_MAX + 8];

    TEXT_FORMAT(file, "/%.*s-%.*s.tgz", SLICE_ARGS(npm_short_name(slice_of(name))),
                SLICE_ARGS(step->keys[1]));
    buffer_clear(url);
    buffer_format(url, "%s/%s/-", writing->view->base, name);
    if (url->failed ||
        (slice_starts_with(step->text, buffer_text(url)) && slice_ends_with(step->text, file)))
        return;
    buffer_add_text(url, file);
    step->text = buffer_slice(url);
}

/* Adds "policyRestrictions", which npm prints when only a hidden version satisfies a dependency. */
static void explain(struct writing *writing, struct step *step)
{
    struct view *view = writing->view;
    struct buffer *out = &writing->text;
    size_t count = 0;
    struct item item;

    if (!view_explain(view)[0])
        return;
    buffer_clear(out);
    buffer_format(out, "\"policyRestrictions\":{\"message\":\"Postern: %s\",\"versions\":{",
                  view_explain(view));
    for (struct slice rest = keyed_records(view->catalog.whole);
         count < RESTRICTIONS_MAX && catalog_next(&rest, &item);)
        if (!view_shows(view, &item))
            buffer_format(out, "%s\"%.*s\":{\"name\":\"%s\",\"version\":\"%.*s\"}",
                          count++ ? "," : "", SLICE_ARGS(item.key), view->derivation.name,
                          SLICE_ARGS(item.key));
    buffer_add_text(out, "}}");
    step->text = out->failed ? SLICE("") : buffer_slice(out);
}

/*
 * Marks a denied version as deprecated. Yarn prints that notice, but not a refused download's
 * reason.
 */
static void deprecate(struct writing *writing, struct step *step)
{
    const enum reason reason = view_refuses_key(writing->view, step->keys[1]);

    if (reason == REASON_NONE)
        return;
    buffer_clear(&writing->text);
    buffer_format(&writing->text, "\"deprecated\":\"Postern refuses it (%s): %s\"",
                  reason_describe(reason)->code, reason_describe(reason)->meaning);
    step->text = buffer_slice(&writing->text);
}

static bool visit(void *context, struct step *step)
{
    struct writing *writing = context;
    struct view *view = writing->view;
    struct item item;

    if (step_is_at(step, "versions * dist tarball") && step->kind == STEP_STRING)
        relink(writing, step);
    if (step->depth == 0 && step->kind == STEP_CLOSE)
        explain(writing, step);
    if (step_is_at(step, "versions *") && step->kind == STEP_CLOSE)
        deprecate(writing, step);
    if (step_is_at(step, "versions * deprecated") && step->kind != STEP_CLOSE)
        return view_refuses_key(view, step->keys[1]) == REASON_NONE;
    if (step->depth == 0 || step->depth > 2 || step->kind == STEP_CLOSE)
        return true;
    if (writing->only.size > 0)
        return slice_is(step->keys[0], "versions") &&
               (step->depth == 1 || slice_equal(step->keys[1], writing->only));
    if (step_is_at(step, "dist-tags latest") && step->kind == STEP_STRING &&
        writing->latest.size > 0)
        step->text = writing->latest;
    if (step_is_at(step, "dist-tags *"))
        return view_shows_key(view, step->text, &item);
    if (step_is_at(step, "versions *"))
        return view_shows_key(view, step->keys[1], &item);
    if (step_is_at(step, "time *"))
        return !catalog_find(view->catalog.whole, step->keys[1], &item) || view_shows(view, &item);
    return !step_is_at(step, "policyRestrictions") || !view_explain(view)[0];
}

static int render(struct writing writing, struct error *error)
{
    struct derivation *derivation = &writing.view->derivation;

    writing.text = BUFFER_UP_TO(MIB);

    int status = walk_json(
        &derivation->source,
        &(struct walk){visit, &writing, false, &derivation->out, writing.only.size > 0 ? 2 : 0},
        error);
    buffer_free(&writing.text);
    return status;
}

int npm_render_packument(struct view *view, struct error *error)
{
    return render((struct writing){view, .latest = find_latest(view)}, error);
}

int npm_render_manifest(struct view *view, struct error *error)
{
    const struct slice version =
        strcmp(view->detail, "latest") == 0 ? find_latest(view) : slice_of(view->detail);

    return version.size > 0 ? render((struct writing){view, .only = version}, error)
                            : FAIL(error, -ENOENT, "no version that passes can be its latest");
}
