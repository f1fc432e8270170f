#include <curl/urlapi.h>

#include "pkgcache/ecosystems/pypi/page.h"

static bool strip_ending(struct slice *name)
{
    char ending[16];

    for (struct slice rest = slice_of(ecosystem_describe(ECOSYSTEM_PYPI)->file_suffixes), word;
         slice_next_word(&rest, &word);)
        if (TEXT_COPY(ending, word) && slice_strip_suffix(name, ending))
            return true;
    return false;
}

bool pypi_is_file_name(struct slice name)
{
    return strip_ending(&name);
}

static bool has_tags(struct slice file)
{
    return slice_ends_with(file, ".whl") || slice_ends_with(file, ".egg");
}

/*
 * A wheel's or egg's project name has no hyphens. Only the name of an old source archive may have
 * them.
 */
bool pypi_next_project(struct slice *project)
{
    if (has_tags(*project))
        return slice_cut(*project, '-', project, NULL);
    for (struct slice after; slice_cut_last(*project, '-', project, &after);)
        if (after.size > 0 && ascii_is_digit(after.data[0]))
            return true;
    return false;
}

struct slice pypi_version_in(struct slice file, struct slice project)
{
    const struct package_name expected = ecosystem_normalise(ECOSYSTEM_PYPI, project);
    struct slice stem = file;

    for (struct slice rest = strip_ending(&stem) ? stem : SLICE("");
         slice_cut(rest, '-', NULL, &rest);) {
        const struct slice name = slice_head(stem, stem.size - rest.size - 1);
        if (strcmp(ecosystem_normalise(ECOSYSTEM_PYPI, name).text, expected.text) != 0)
            continue;
        if (has_tags(file))
            slice_cut(rest, '-', &rest, NULL);
        return rest;
    }
    return SLICE("");
}

bool pypi_parse_provenance_path(struct slice path, struct slice *project, struct slice *file)
{
    if (!slice_is(layout_take_last(&path), "provenance"))
        return false;
    *file = layout_take_last(&path);
    layout_take_last(&path);
    *project = layout_take_last(&path);
    return slice_is(layout_take_last(&path), "integrity");
}

bool pypi_resolve(struct slice page, struct slice link, char *out, size_t size)
{
    CURLU *url = curl_url();
    char text[2 * URL_MAX], *absolute = NULL;

    slice_cut(link, '#', &link, NULL);

    bool is_resolved = url && TEXT_COPY(text, page) && !curl_url_set(url, CURLUPART_URL, text, 0) &&
                       TEXT_COPY(text, link) && !curl_url_set(url, CURLUPART_URL, text, 0) &&
                       !curl_url_get(url, CURLUPART_URL, &absolute, 0) &&
                       text_copy(out, size, slice_of(absolute));
    curl_free(absolute);
    curl_url_cleanup(url);
    return is_resolved;
}
