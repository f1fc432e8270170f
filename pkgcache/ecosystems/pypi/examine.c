#include "pkgcache/ecosystems/pypi/examine.h"

#define ZIP_MAGIC "PK\3\4"

struct pypi_examination {
    struct buffer *license;
    bool has_wheel_metadata;
};

/* Takes the first line of the next field called `name` off the headers, which a blank line ends. */
static bool next_field(struct slice *rest, const char *name, struct slice *value)
{
    for (struct slice line;
         slice_next(rest, '\n', &line) && line.size > 0 && !slice_is(line, "\r");)
        if (slice_strip_prefix_nocase(&line, name) && slice_strip_prefix(&line, ":")) {
            *value = slice_trim(line);
            return true;
        }
    return false;
}

static bool is_understood(struct slice text)
{
    char storage[LICENSE_TEXT_MAX];
    struct buffer expression = BUFFER_IN(storage);

    license_append(&expression, "AND", text);
    return buffer_size(&expression) > 0 && !slice_is(buffer_slice(&expression), "NOASSERTION");
}

/*
 * License-Expression replaces the older fields (PEP 639). License is free text. Classifiers do not
 * say whether several are alternatives, so all of them apply.
 */
static void read_license(struct slice metadata, struct buffer *out)
{
    struct slice for_expression = metadata, for_text = metadata, value;

    if (next_field(&for_expression, "License-Expression", &value) ||
        (next_field(&for_text, "License", &value) && is_understood(value))) {
        license_append(out, "AND", value);
        return;
    }
    while (next_field(&metadata, "Classifier", &value))
        if (slice_starts_with(value, "License ::") && slice_cut_last(value, ':', NULL, &value) &&
            !slice_is(slice_trim(value), "OSI Approved"))
            license_append(out, "AND", value);
}

static int visit_member(void *context, struct slice path, struct archive_member *member)
{
    struct pypi_examination *examination = context;
    CLEANUP(buffer_free) struct buffer text = {0};
    struct slice top = {0};

    slice_cut(path, '/', &top, NULL);

    const bool is_wheels =
        slice_ends_with(top, ".dist-info") && contents_is_below_top(path, "METADATA");
    /* A wheel may carry the PKG-INFO of something that it includes. */
    if (!is_wheels && (examination->has_wheel_metadata || slice_ends_with(top, ".egg-info") ||
                       !contents_is_below_top(path, "PKG-INFO")))
        return 0;
    if (contents_read(member, &text) < 0)
        return -EBADMSG;
    if (is_wheels && !examination->has_wheel_metadata)
        buffer_clear(examination->license);
    examination->has_wheel_metadata |= is_wheels;
    read_license(buffer_slice(&text), examination->license);
    return 0;
}

int pypi_examine(struct slice file, struct package_contents *contents)
{
    struct pypi_examination examination = {.license = &contents->license};
    const int status = contents_walk(file, visit_member, &examination);

    contents->runs_code = !slice_starts_with(file, ZIP_MAGIC) || !examination.has_wheel_metadata;
    return status;
}
