#include "lib/package/ecosystems/apt/version.h"

/* A tilde sorts before the end of the text, and letters sort before other characters. */
static int weight_at(struct slice text, size_t index)
{
    if (index >= text.size)
        return 0;

    const char c = text.data[index];
    if (c == '~')
        return -1;
    return (uint8_t)c + (ascii_is_alphanumeric(c) ? 0 : 256);
}

static int compare_part(struct slice a, struct slice b)
{
    int order = 0;

    while (order == 0 && a.size + b.size > 0) {
        const struct slice left = take_letters(&a, ""), right = take_letters(&b, "");
        for (size_t i = 0; order == 0 && i < MAX(left.size, right.size); i++)
            order = weight_at(left, i) - weight_at(right, i);
        order = order ? order : numbers_compare(take_digits(&a), take_digits(&b));
    }
    return order;
}

int debian_compare(struct slice a, struct slice b)
{
    struct slice epoch_a = {0}, epoch_b = {0}, revision_a = {0}, revision_b = {0};

    slice_cut(a, ':', &epoch_a, &a);
    slice_cut(b, ':', &epoch_b, &b);
    slice_cut_last(a, '-', &a, &revision_a);
    slice_cut_last(b, '-', &b, &revision_b);

    int order = compare_part(epoch_a, epoch_b);
    order = order ? order : compare_part(a, b);
    return order ? order : compare_part(revision_a, revision_b);
}
