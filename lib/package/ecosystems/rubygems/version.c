/*
 * A version is a list of numbers and words. The numbers before the first word are the release, and
 * the rest makes it a pre-release. Each of the two parts is padded with zeros, and a word sorts
 * before any number.
 */
#include "lib/package/ecosystems/rubygems/version.h"

static bool starts_with_word(struct slice *rest)
{
    while (slice_strip_prefix(rest, "."))
        continue;
    return rest->size > 0 && !ascii_is_digit(rest->data[0]);
}

static bool starts_with_number(struct slice *rest)
{
    return !starts_with_word(rest) && rest->size > 0;
}

static struct slice take_word(struct slice *rest)
{
    return slice_strip_prefix(rest, "-") ? SLICE("pre") : take_letters(rest, ".-");
}

int rubygems_compare(struct slice a, struct slice b)
{
    int order = 0;

    while (order == 0) {
        const bool a_has_number = starts_with_number(&a), b_has_number = starts_with_number(&b);
        if (!a_has_number && !b_has_number)
            break;
        order = numbers_compare(take_digits(&a), take_digits(&b));
    }
    while (order == 0 && a.size + b.size > 0) {
        const bool a_has_word = starts_with_word(&a), b_has_word = starts_with_word(&b);
        if (a_has_word != b_has_word)
            return a_has_word ? -1 : 1;
        order = a_has_word ? slice_compare(take_word(&a), take_word(&b))
                           : numbers_compare(take_digits(&a), take_digits(&b));
    }
    return order;
}
