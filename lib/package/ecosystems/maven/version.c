#include "lib/package/ecosystems/maven/version.h"

enum {
    TOKENS_MAX = 64,
    RANK_RELEASE = 5,
    RANK_UNKNOWN = 7,
    RANK_NUMBER = 8,
};

struct maven_token {
    bool after_dot; /* otherwise after a hyphen, or a change between digits and letters */
    int rank;
    struct slice text;
};

struct maven_tokens {
    size_t count;
    struct maven_token all[TOKENS_MAX];
};

static int rank_word(struct slice word, bool before_digit)
{
    static const char *const ranks[RANK_UNKNOWN][3] = {
        {"alpha"}, {"beta"}, {"milestone"}, {"rc", "cr"}, {"snapshot"}, {"ga", "final", "release"},
        {"sp"}};

    for (int rank = 0; rank < RANK_UNKNOWN; rank++) {
        if (before_digit && rank < 3 && word.size == 1 &&
            ascii_lower(word.data[0]) == ranks[rank][0][0])
            return rank;
        for (size_t i = 0; i < ARRAY_SIZE(ranks[rank]) && ranks[rank][i]; i++)
            if (slice_is_nocase(word, ranks[rank][i]))
                return rank;
    }
    return RANK_UNKNOWN;
}

static bool is_null(const struct maven_token *token)
{
    return token->rank == RANK_RELEASE ||
           (token->rank == RANK_NUMBER && numbers_compare(token->text, SLICE("")) == 0);
}

/* Trailing zeros and words that mean "release" are ignored, at the end and before each hyphen. */
static void trim(struct maven_tokens *tokens)
{
    while (tokens->count > 1 && is_null(&tokens->all[tokens->count - 1]))
        tokens->count--;
}

static void split(struct slice text, struct maven_tokens *tokens)
{
    bool after_dot = true;

    tokens->count = 0;
    do {
        struct maven_token token = {after_dot, RANK_NUMBER, take_letters(&text, ".-")};
        if (token.text.size > 0)
            token.rank = rank_word(token.text, text.size > 0 && ascii_is_digit(text.data[0]));
        else
            token.text = take_digits(&text);
        if (!after_dot)
            trim(tokens);
        tokens->all[tokens->count++] = token;
        after_dot = slice_strip_prefix(&text, ".");
        if (!after_dot)
            slice_strip_prefix(&text, "-");
    } while (text.size > 0 && tokens->count < TOKENS_MAX);
    trim(tokens);
}

static struct maven_token padding_for(const struct maven_token *other)
{
    return (struct maven_token){other->after_dot,
                                other->rank == RANK_NUMBER ? RANK_NUMBER : RANK_RELEASE, SLICE("")};
}

/* .word < -word < -number < .number */
static int class_of(const struct maven_token *token)
{
    return token->rank == RANK_NUMBER ? 2 + token->after_dot : !token->after_dot;
}

static int compare_tokens(struct maven_token a, struct maven_token b)
{
    if (class_of(&a) != class_of(&b))
        return class_of(&a) - class_of(&b);
    if (a.rank != b.rank)
        return a.rank - b.rank;
    if (a.rank == RANK_NUMBER)
        return numbers_compare(a.text, b.text);
    return a.rank == RANK_UNKNOWN ? words_compare(a.text, b.text) : 0;
}

int maven_compare(struct slice a, struct slice b)
{
    struct maven_tokens x, y;
    int order = 0;

    split(a, &x);
    split(b, &y);
    for (size_t i = 0; order == 0 && i < MAX(x.count, y.count); i++)
        order = compare_tokens(i < x.count ? x.all[i] : padding_for(&y.all[i]),
                               i < y.count ? y.all[i] : padding_for(&x.all[i]));
    return order;
}
