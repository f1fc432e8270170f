#include "lib/http/range.h"

#include <errno.h>

int http_range_parse(struct slice value, uint64_t size, struct http_range *range)
{
    struct slice first, last;
    uint64_t start = 0, end = INT64_MAX;

    if (!slice_strip_prefix_nocase(&value, "bytes=") ||
        !slice_cut(slice_trim(value), '-', &first, &last) || first.size + last.size == 0 ||
        (first.size > 0 && slice_to_number(first, 10, INT64_MAX, &start) < 0) ||
        (last.size > 0 && slice_to_number(last, 10, INT64_MAX, &end) < 0) || start > end)
        return -EINVAL;
    if (first.size == 0)
        start = size - MIN(end, size);
    if (start >= size)
        return -ERANGE;
    *range = (struct http_range){start, first.size == 0 ? size : MIN(end + 1, size)};
    return 0;
}
