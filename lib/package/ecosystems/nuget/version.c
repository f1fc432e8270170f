#include "lib/package/ecosystems/nuget/version.h"

enum {
    NUMBERS_MAX = 4
};

static struct nuget_version lowered(struct slice text)
{
    struct nuget_version version;

    TEXT_COPY(version.text, text);
    for (char *c = version.text; *c; c++)
        *c = ascii_lower(*c);
    return version;
}

int nuget_compare(struct slice a, struct slice b)
{
    const struct nuget_version first = lowered(a), second = lowered(b);

    return semver_compare(slice_of(first.text), slice_of(second.text));
}

/* Whether the text is one or more identifiers with dots between them. */
static bool is_label(struct slice text)
{
    return text.size > 0 && slice_is_alphanumeric_or(text, ".-") && !slice_starts_with(text, ".") &&
           !slice_ends_with(text, ".") && !slice_contains(text, "..");
}

static bool read_numbers(struct slice text, uint64_t numbers[NUMBERS_MAX])
{
    struct slice number;

    if (!is_label(text))
        return false;
    for (size_t i = 0; i < NUMBERS_MAX && slice_next(&text, '.', &number); i++)
        if (slice_to_number(number, 10, INT32_MAX, &numbers[i]) < 0)
            return false;
    return text.size == 0;
}

struct nuget_version nuget_normalise_version(struct slice text)
{
    struct slice metadata, prerelease = {0};
    uint64_t numbers[NUMBERS_MAX] = {0};
    char revision[16] = "", normal[PACKAGE_VERSION_MAX];

    if ((slice_cut(text, '+', &text, &metadata) && !is_label(metadata)) ||
        (slice_cut(text, '-', &text, &prerelease) && !is_label(prerelease)) ||
        !read_numbers(text, numbers))
        return lowered(SLICE(""));
    if (numbers[3] > 0)
        TEXT_FORMAT(revision, ".%u", (unsigned)numbers[3]);

    const bool fits = TEXT_FORMAT(normal, "%u.%u.%u%s%s%.*s", (unsigned)numbers[0],
                                  (unsigned)numbers[1], (unsigned)numbers[2], revision,
                                  prerelease.size > 0 ? "-" : "", SLICE_ARGS(prerelease));
    return lowered(fits ? slice_of(normal) : SLICE(""));
}
