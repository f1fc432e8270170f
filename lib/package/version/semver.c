/* The version order of Semantic Versioning 2.0.0, section 11. */
#include "lib/package/version/version.h"

static struct slice split(struct slice text, struct slice *prerelease)
{
    *prerelease = (struct slice){0};
    slice_strip_prefix(&text, "v");
    slice_cut(text, '+', &text, NULL);
    slice_cut(text, '-', &text, prerelease);
    return text;
}

static int compare_identifiers(struct slice a, struct slice b)
{
    if (is_number(a) != is_number(b))
        return is_number(a) ? -1 : 1;
    return is_number(a) ? numbers_compare(a, b) : slice_compare(a, b);
}

int semver_compare(struct slice a, struct slice b)
{
    struct slice rest_a, rest_b, left, right;
    int order = releases_compare(split(a, &rest_a), split(b, &rest_b));

    if (order != 0 || rest_a.size == 0 || rest_b.size == 0)
        return order ? order : (rest_a.size == 0) - (rest_b.size == 0);
    while (order == 0 && rest_a.size > 0 && rest_b.size > 0) {
        slice_next(&rest_a, '.', &left);
        slice_next(&rest_b, '.', &right);
        order = compare_identifiers(left, right);
    }
    return order ? order : (rest_a.size > 0) - (rest_b.size > 0);
}
