#include "lib/package/ecosystems/conda/version.h"

enum conda_rank {
    RANK_DEVELOPMENT,
    RANK_WORD,
    RANK_NUMBER, /* a missing run counts as the number zero */
    RANK_POST,
};

static enum conda_rank rank_word(struct slice word)
{
    if (word.size == 0)
        return RANK_NUMBER;
    if (slice_is_nocase(word, "dev"))
        return RANK_DEVELOPMENT;
    return slice_is_nocase(word, "post") ? RANK_POST : RANK_WORD;
}

static bool is_separator(struct slice rest)
{
    return rest.size > 0 && (rest.data[0] == '.' || rest.data[0] == '_' || rest.data[0] == '-');
}

/*
 * Each step takes a number and then a word, so a component that starts with a letter gets a leading
 * zero.
 */
static int compare_part(struct slice a, struct slice b)
{
    int order = 0;

    while (order == 0 && a.size + b.size > 0) {
        order = numbers_compare(take_digits(&a), take_digits(&b));

        const struct slice left = take_letters(&a, "._-"), right = take_letters(&b, "._-");
        order = order ? order : (int)rank_word(left) - (int)rank_word(right);
        order = order ? order : words_compare(left, right);
        if ((a.size == 0 || is_separator(a)) && (b.size == 0 || is_separator(b))) {
            a = slice_skip(a, 1);
            b = slice_skip(b, 1);
        }
    }
    return order;
}

int conda_compare(struct slice a, struct slice b)
{
    struct slice epoch_a = {0}, epoch_b = {0}, local_a = {0}, local_b = {0};

    slice_cut(a, '!', &epoch_a, &a);
    slice_cut(b, '!', &epoch_b, &b);
    slice_cut(a, '+', &a, &local_a);
    slice_cut(b, '+', &b, &local_b);

    int order = compare_part(epoch_a, epoch_b);
    order = order ? order : compare_part(a, b);
    return order ? order : compare_part(local_a, local_b);
}
