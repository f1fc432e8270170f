#include "lib/package/ecosystems/pypi/version.h"

#include "lib/base/buffer.h"

enum {
    LEGACY_KEY_MAX = 2048,
    LEGACY_NUMBER_WIDTH = 8,
};

/* A pre-, post- or development release. */
struct pep440_stage {
    int rank; /* 0 if the version has no such stage */
    struct slice number;
};

struct pep440_version {
    struct slice epoch, release, local;
    struct pep440_stage pre, post, development;
};

struct pep440_spelling {
    const char *word;
    int rank;
};

static bool take_separator(struct slice *rest)
{
    return slice_strip_prefix(rest, ".") || slice_strip_prefix(rest, "-") ||
           slice_strip_prefix(rest, "_");
}

static struct pep440_stage take_stage(struct slice *rest, const struct pep440_spelling *spellings)
{
    struct slice after = *rest;

    take_separator(&after);
    for (; spellings->word; spellings++) {
        if (!slice_strip_prefix_nocase(&after, spellings->word))
            continue;
        take_separator(&after);
        *rest = after;
        return (struct pep440_stage){spellings->rank, take_digits(rest)};
    }
    return (struct pep440_stage){0};
}

static bool follows_with_digit(struct slice text, char separator)
{
    return text.size > 1 && text.data[0] == separator && ascii_is_digit(text.data[1]);
}

static bool parse(struct slice text, struct pep440_version *version)
{
    static const struct pep440_spelling pre[] = {{"alpha", 1}, {"a", 1},       {"beta", 2},
                                                 {"b", 2},     {"preview", 3}, {"pre", 3},
                                                 {"rc", 3},    {"c", 3},       {0}};
    static const struct pep440_spelling post[] = {{"post", 1}, {"rev", 1}, {"r", 1}, {0}};
    static const struct pep440_spelling development[] = {{"dev", 1}, {0}};

    *version = (struct pep440_version){0};
    slice_strip_prefix_nocase(&text, "v");
    if ((slice_cut(text, '+', &text, &version->local) && version->local.size == 0) ||
        (slice_cut(text, '!', &version->epoch, &text) && !is_number(version->epoch)))
        return false;

    struct slice rest = text;
    while (take_digits(&rest).size > 0 && follows_with_digit(rest, '.'))
        rest = slice_skip(rest, 1);
    version->release = slice_head(text, text.size - rest.size);
    version->pre = take_stage(&rest, pre);
    if (follows_with_digit(rest, '-') && take_separator(&rest))
        version->post = (struct pep440_stage){1, take_digits(&rest)};
    else
        version->post = take_stage(&rest, post);
    version->development = take_stage(&rest, development);
    return version->release.size > 0 && rest.size == 0 &&
           slice_is_alphanumeric_or(version->local, "._-");
}

static int compare_stages(struct pep440_stage a, struct pep440_stage b, int rank_of_none_a,
                          int rank_of_none_b)
{
    int order = (a.rank ? a.rank : rank_of_none_a) - (b.rank ? b.rank : rank_of_none_b);
    return order ? order : numbers_compare(a.number, b.number);
}

/*
 * 1.0.dev1 sorts before 1.0a1. Any other version with no pre-release sorts after the pre-releases.
 */
static int rank_without_pre(const struct pep440_version *version)
{
    return version->development.rank && !version->post.rank ? -1 : 4;
}

static struct slice take_local_part(struct slice *rest)
{
    size_t size = 0;

    while (size < rest->size && ascii_is_alphanumeric(rest->data[size]))
        size++;

    struct slice part = slice_head(*rest, size);
    *rest = slice_skip(*rest, size + 1);
    return part;
}

static int compare_locals(struct slice a, struct slice b)
{
    int order = 0;

    while (order == 0 && a.size > 0 && b.size > 0) {
        const struct slice left = take_local_part(&a), right = take_local_part(&b);
        if (is_number(left) != is_number(right))
            order = is_number(left) - is_number(right);
        else
            order = is_number(left) ? numbers_compare(left, right) : words_compare(left, right);
    }
    return order ? order : (a.size > 0) - (b.size > 0);
}

static void drop_ending(struct buffer *key, const char *part)
{
    while (slice_ends_with(buffer_slice(key), part))
        buffer_truncate(key, buffer_size(key) - strlen(part));
}

static void add_legacy_word(struct buffer *key, struct slice word)
{
    if (slice_is_nocase(word, "pre") || slice_is_nocase(word, "preview") ||
        slice_is_nocase(word, "rc"))
        word = SLICE("c");
    if (slice_is_nocase(word, "dev"))
        word = SLICE("@");
    if (words_compare(word, SLICE("final")) < 0)
        drop_ending(key, "\1*final-");
    drop_ending(key, "\00100000000");
    buffer_format(key, "\1*%.*s", SLICE_ARGS(word));
}

/* Builds a key whose alphabetical order is the legacy version order. */
static struct slice make_legacy_key(struct slice text, struct buffer *key)
{
    while (text.size > 0) {
        struct slice digits = take_digits(&text);
        if (digits.size > 0)
            buffer_format(key, "\1%.*s%.*s",
                          LEGACY_NUMBER_WIDTH - (int)MIN(digits.size, LEGACY_NUMBER_WIDTH),
                          "00000000", SLICE_ARGS(digits));
        else if (slice_strip_prefix(&text, "-"))
            add_legacy_word(key, SLICE("final-"));
        else if (!slice_strip_prefix(&text, "."))
            add_legacy_word(key, take_letters(&text, ".-"));
    }
    add_legacy_word(key, SLICE("final"));
    return buffer_slice(key);
}

static int compare_legacy(struct slice a, struct slice b)
{
    char left[LEGACY_KEY_MAX], right[LEGACY_KEY_MAX];
    return words_compare(make_legacy_key(a, &BUFFER_IN(left)),
                         make_legacy_key(b, &BUFFER_IN(right)));
}

int pep440_compare(struct slice a, struct slice b)
{
    struct pep440_version x, y;
    const bool a_is_valid = parse(a, &x), b_is_valid = parse(b, &y);

    if (!a_is_valid || !b_is_valid)
        return a_is_valid == b_is_valid ? compare_legacy(a, b) : a_is_valid - b_is_valid;

    int order = numbers_compare(x.epoch, y.epoch);
    order = order ? order : releases_compare(x.release, y.release);
    order =
        order ? order : compare_stages(x.pre, y.pre, rank_without_pre(&x), rank_without_pre(&y));
    order = order ? order : compare_stages(x.post, y.post, 0, 0);
    order = order ? order : compare_stages(x.development, y.development, 2, 2);
    return order ? order : compare_locals(x.local, y.local);
}
