#include "lib/package/ecosystems/nuget/layout.h"

#include "lib/package/ecosystems/nuget/version.h"

static bool found(struct layout_match *match, struct slice name, struct slice version)
{
    const struct package_name id = ecosystem_normalise(ECOSYSTEM_NUGET, name);
    const struct nuget_version normal = nuget_normalise_version(version);

    return normal.text[0] && layout_found(match, slice_of(id.text), slice_of(normal.text),
                                          NUGET_PACKAGES "/" NUGET_PACKAGE_PATH, id.text,
                                          normal.text, id.text, normal.text);
}

/* Counts the numbers, with dots between them, at the start of the text. */
static size_t count_numbers(struct slice text)
{
    size_t count = 0;

    slice_cut(text, '-', &text, NULL);
    for (struct slice part; slice_next(&text, '.', &part) && is_number(part);)
        count++;
    return count;
}

/*
 * Splits NAME.VERSION. A name may end in numbers too, as "Templates.8.0" does. Where there are too
 * many numbers for one version, the version is taken to have the usual three.
 */
static bool split_file_name(struct slice stem, struct layout_match *match)
{
    size_t numbers_max = 4;

    for (struct slice rest = stem; slice_cut(rest, '.', NULL, &rest);) {
        const size_t numbers = count_numbers(rest);
        if (numbers > numbers_max) {
            numbers_max = 3;
        } else if (numbers >= 2 &&
                   found(match, slice_head(stem, stem.size - rest.size - 1), rest)) {
            /* Desktop programs' updates have names like App-1.2.3-full.nupkg. */
            match->is_doubtful = numbers == 2;
            return true;
        }
    }
    return false;
}

static void add_alternatives(struct slice stem, struct layout_match *match)
{
    for (struct slice rest = stem; slice_cut(rest, '.', NULL, &rest);) {
        const struct nuget_version version = nuget_normalise_version(rest);
        if (version.text[0] && count_numbers(rest) >= 2)
            layout_add_alternative(match, slice_head(stem, stem.size - rest.size - 1),
                                   slice_of(version.text));
    }
}

/*
 * NAME/VERSION/FILE as in the V3 protocol, NAME/NAME.VERSION.nupkg, or only NAME.VERSION.nupkg.
 * Some servers ignore the name of the file, so the directories count first.
 */
static bool recognise_file(struct slice directory, struct slice stem, struct layout_match *match)
{
    const struct slice parent = layout_take_last(&directory), name = layout_take_last(&directory);
    struct slice version = slice_skip(stem, parent.size), rest = slice_skip(stem, name.size);

    if (name.size > 0 && slice_equal_nocase(slice_head(stem, name.size), name) &&
        slice_starts_with(rest, ".") && found(match, name, parent))
        return true;
    if (slice_equal_nocase(slice_head(stem, parent.size), parent) &&
        slice_strip_prefix(&version, ".") && count_numbers(version) >= 3 &&
        found(match, parent, version))
        return true;
    add_alternatives(stem, match);
    if (split_file_name(stem, match))
        return true;
    match->is_doubtful = true;
    return found(match, name, parent);
}

/* Packages(Id='NAME',Version='VERSION'), as OData writes it. */
static bool recognise_entity(struct slice entity, struct layout_match *match)
{
    struct slice name = {0}, version = {0};

    if (!slice_strip_prefix_nocase(&entity, "Packages(") || !slice_strip_suffix(&entity, ")"))
        return false;
    for (struct slice pair; slice_next(&entity, ',', &pair);) {
        pair = slice_trim(pair);
        slice_strip_suffix(&pair, "'");
        if (slice_strip_prefix_nocase(&pair, "Id='"))
            name = pair;
        else if (slice_strip_prefix_nocase(&pair, "Version='"))
            version = pair;
    }
    return found(match, name, version);
}

static bool is_gallery_prefix(struct slice path)
{
    return slice_is(layout_take_last(&path), "package") &&
           slice_is(layout_take_last(&path), "v2") && slice_is(layout_take_last(&path), "api");
}

/* The V2 protocol leaves the URL of a package to the server. Most end in NAME/VERSION. */
static bool recognise_download(struct slice prefix, struct slice name, struct slice version,
                               struct layout_match *match)
{
    if (!slice_contains(version, "."))
        return false;
    if (is_gallery_prefix(prefix))
        return found(match, name, version);

    const struct slice last = layout_take_last(&prefix), feed = layout_take_last(&prefix);
    /* nuget/FEED/Download/ and nuget/FEED/package/ */
    if (slice_is_among(last, "download package") && slice_is(layout_take_last(&prefix), "nuget"))
        return found(match, name, version);
    /* repository/FEED/, where only the feed's name hints at NuGet */
    match->is_doubtful = true;
    return slice_is(feed, "repository") && slice_contains(last, "nuget") &&
           found(match, name, version);
}

bool nuget_recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, last = layout_take_last(&path);

    if (slice_strip_suffix(&last, ".nupkg"))
        return recognise_file(path, last, match);
    /* With no version, a gallery gives the latest. */
    if (is_gallery_prefix(path)) {
        const struct package_name id = ecosystem_normalise(ECOSYSTEM_NUGET, last);
        match->is_doubtful = true;
        return layout_found(match, slice_of(id.text), SLICE(""), "%s", "");
    }

    const struct slice parent = layout_take_last(&path);
    return slice_is_nocase(last, "Download") ? recognise_entity(parent, match)
                                             : recognise_download(path, parent, last, match);
}
