#include "lib/package/version/version.h"

int tag_compare(struct slice a, struct slice b)
{
    struct slice left = a, right = b;

    slice_strip_prefix(&left, "v");
    slice_strip_prefix(&right, "v");

    const int order = releases_compare(left, right);
    return order != 0 ? order : slice_compare(a, b);
}
