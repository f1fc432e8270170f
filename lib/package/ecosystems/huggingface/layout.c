#include "lib/package/ecosystems/huggingface/layout.h"

#define KINDS "models " HUB_KIND_PREFIXES
#define API_ACTIONS "revision tree paths-info refs"

enum {
    COMMIT_SIZE = 40
};

const char *hub_take_kind(struct slice *name)
{
    if (slice_strip_prefix(name, "datasets/"))
        return "datasets";
    return slice_strip_prefix(name, "spaces/") ? "spaces" : "models";
}

bool hub_is_commit(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (ascii_hex_value(text.data[i]) < 0 || ascii_lower(text.data[i]) != text.data[i])
            return false;
    return text.size == COMMIT_SIZE;
}

static struct slice take_segment(struct slice *rest)
{
    struct slice segment = SLICE("");

    slice_next(rest, '/', &segment);
    return segment;
}

/* Takes OWNER/NAME, or only NAME if one of `actions` follows, as it does for the oldest models. */
static struct slice take_repository(struct slice *rest, const char *actions)
{
    const struct slice whole = *rest, first = take_segment(rest);
    struct slice after = *rest;
    const struct slice second = take_segment(&after);

    if (second.size == 0 || slice_is_among(second, actions))
        return first;
    *rest = after;
    return slice_head(whole, first.size + 1 + second.size);
}

/* The Hub's own references have three segments, as in refs/pr/1. */
static struct slice take_revision(struct slice *rest)
{
    const struct slice whole = *rest;
    size_t size = take_segment(rest).size;

    for (int i = 0; i < 2 && slice_starts_with(whole, "refs/"); i++)
        size += 1 + take_segment(rest).size;
    return slice_head(whole, size);
}

static bool set_name(struct hub_path *parsed, struct slice kind, struct slice repository)
{
    if (repository.size == 0)
        return false;
    if (slice_is(kind, "models"))
        return TEXT_COPY(parsed->name.text, repository);
    return TEXT_FORMAT(parsed->name.text, "%.*s/%.*s", SLICE_ARGS(kind), SLICE_ARGS(repository));
}

static bool parse_api_path(struct slice rest, struct hub_path *parsed)
{
    const struct slice kind = take_segment(&rest);

    if (!slice_is_among(kind, KINDS))
        return false;
    if (rest.size == 0) {
        parsed->resource = HUB_SEARCH;
        return true;
    }
    if (!set_name(parsed, kind, take_repository(&rest, API_ACTIONS)))
        return false;

    const struct slice action = take_segment(&rest);
    if (action.size == 0 || slice_is(action, "refs")) {
        parsed->resource = action.size == 0 ? HUB_INFO : HUB_REFS;
        parsed->revision = SLICE("main");
        return rest.size == 0;
    }
    if (slice_is(action, "tree")) {
        parsed->resource = HUB_TREE;
        parsed->revision = take_revision(&rest);
        parsed->file = rest;
    } else {
        parsed->resource = slice_is(action, "revision") ? HUB_INFO : HUB_PATHS_INFO;
        parsed->revision = rest;
    }
    return slice_is_among(action, API_ACTIONS) && parsed->revision.size > 0;
}

bool hub_parse_path(struct slice path, struct hub_path *parsed)
{
    *parsed = (struct hub_path){.resource = HUB_FILE};
    if (slice_strip_prefix(&path, "api/"))
        return parse_api_path(path, parsed);

    const struct slice kind = slice_of(hub_take_kind(&path));
    if (!set_name(parsed, kind, take_repository(&path, "resolve")) ||
        !slice_is(take_segment(&path), "resolve"))
        return false;
    parsed->revision = take_revision(&path);
    parsed->file = path;
    return path.size > 0;
}

bool hub_is_registry_path(struct slice path)
{
    if (slice_strip_prefix(&path, "api/"))
        return slice_is_among(take_segment(&path), KINDS " resolve-cache");
    hub_take_kind(&path);
    take_segment(&path);
    /* The action follows NAME, or OWNER/NAME. */
    for (int i = 0; i < 2; i++)
        if (slice_is_among(take_segment(&path), "resolve raw info git-upload-pack"))
            return true;
    return false;
}

/* api/resolve-cache/KIND/OWNER/NAME/COMMIT/FILE, to which the Hub redirects for a small file */
static bool recognise_redirect(struct slice rest, struct layout_match *match)
{
    struct hub_path parsed;

    while (!slice_strip_prefix(&rest, "api/resolve-cache/"))
        if (!slice_cut(rest, '/', NULL, &rest))
            return false;

    const struct slice kind = take_segment(&rest);
    if (!set_name(&parsed, kind, take_repository(&rest, "")))
        return false;

    const struct slice tail = rest, commit = take_segment(&rest);
    return hub_is_commit(commit) &&
           layout_found(match, slice_of(parsed.name.text), commit, "%s/resolve/%.*s",
                        parsed.name.text, SLICE_ARGS(tail));
}

/*
 * "resolve" is a common word in paths. So a match is sure only with a commit, or with the usual
 * branch and no prefix.
 */
bool hub_recognise(const struct layout_request *request, struct layout_match *match)
{
    if (recognise_redirect(request->path, match))
        return true;

    struct slice rest = request->path, segment;
    size_t before = 0;

    while (slice_next(&rest, '/', &segment) && !slice_is(segment, "resolve"))
        before += segment.size + 1;

    const struct slice tail = rest, revision = take_revision(&rest);
    if (before == 0 || rest.size == 0)
        return false;

    struct slice prefix = slice_head(request->path, before - 1);
    const struct slice whole = prefix;
    layout_take_last(&prefix);
    layout_take_last(&prefix);

    struct slice without_kind = prefix;
    if (slice_is_among(layout_take_last(&without_kind), HUB_KIND_PREFIXES))
        prefix = without_kind;

    const struct slice name = slice_skip(whole, prefix.size + (prefix.size > 0));
    match->is_doubtful =
        !hub_is_commit(revision) && !(slice_is(revision, "main") && prefix.size == 0);
    return layout_found(match, name, package_version_is_valid(revision) ? revision : SLICE(""),
                        "%.*s/resolve/%.*s", SLICE_ARGS(name), SLICE_ARGS(tail));
}
