#include "lib/package/range.h"

enum {
    DIGEST_SIZE_MIN = 40
};

/* One pass over a range both validates the range and tests a version against it. */
struct range_match {
    const struct ecosystem_descriptor *ecosystem;
    struct slice version;
    struct slice invalid; /* the part of the range that is invalid, if any */
};

static struct slice without_epoch(struct slice version, struct slice *epoch)
{
    struct slice rest = version, digits = take_digits(&rest);
    bool has_epoch = slice_strip_prefix(&rest, "!") || slice_strip_prefix(&rest, ":");

    *epoch = has_epoch ? digits : SLICE("");
    version = has_epoch ? rest : version;
    slice_strip_prefix(&version, "v");
    return version;
}

/* Whether the epochs and the first `count` numbers of the two versions are equal. */
static bool has_same_prefix(struct slice version, struct slice start, size_t count)
{
    struct slice epoch, wanted_epoch;

    version = without_epoch(version, &epoch);
    start = without_epoch(start, &wanted_epoch);
    for (; count > 0 && start.size > 0; count--) {
        if (numbers_compare(take_digits(&version), take_digits(&start)) != 0)
            return false;
        version = slice_strip_prefix(&version, ".") ? version : SLICE("");
        start = slice_strip_prefix(&start, ".") ? start : SLICE("");
    }
    return numbers_compare(epoch, wanted_epoch) == 0;
}

static size_t count_numbers(struct slice version)
{
    struct slice epoch;
    size_t count = 0;

    version = without_epoch(version, &epoch);
    while (take_digits(&version).size > 0 && (count++, slice_strip_prefix(&version, ".")))
        continue;
    return count;
}

/*
 * Strips a trailing wildcard from the bound, and returns whether the bound is a prefix of versions.
 */
static bool strip_wildcard(const struct ecosystem_descriptor *ecosystem, struct slice *bound)
{
    bool found = false;

    while (slice_strip_suffix(bound, ".*") || slice_strip_suffix(bound, ".x") ||
           slice_strip_suffix(bound, ".X") || slice_strip_suffix(bound, "*"))
        found = true;
    return found || (ecosystem->short_version_is_prefix && count_numbers(*bound) < 3 &&
                     !slice_contains(*bound, "-"));
}

static bool looks_like_version(const struct ecosystem_descriptor *ecosystem, struct slice bound)
{
    return package_version_is_valid(bound) &&
           (count_numbers(bound) > 0 || ecosystem->allows_word_versions);
}

/*
 * Compares the version with a bound. A prefix compares equal to every version that starts with it.
 */
static int compare_to(struct range_match *match, struct slice bound, bool as_prefix)
{
    struct slice version = match->version, original = bound;

    as_prefix |= strip_wildcard(match->ecosystem, &bound);
    if (slice_is(original, "*"))
        return 0;
    if (!looks_like_version(match->ecosystem, bound))
        match->invalid = original.size > 0 ? original : SLICE("its end");
    if (as_prefix && has_same_prefix(version, bound, SIZE_MAX))
        return 0;
    if (match->ecosystem->ignores_local_version && !slice_contains(bound, "+"))
        slice_cut(version, '+', &version, NULL);
    return match->ecosystem->compare(version, bound);
}

/* How many leading numbers "^" keeps fixed: all up to and including the first that is not zero. */
static size_t count_for_caret(struct slice bound)
{
    size_t count = 1;

    while (count < count_numbers(bound) && has_same_prefix(bound, SLICE("0.0.0"), count))
        count++;
    return count;
}

/* The tag "3" follows the newest 3.x, so it does not tell on which side of "3.20" an image is. */
static bool is_too_short_a_tag(const struct range_match *match, struct slice bound)
{
    const size_t numbers = count_numbers(match->version);

    return match->ecosystem->versions_are_digests && numbers < count_numbers(bound) &&
           has_same_prefix(bound, match->version, numbers);
}

static bool matches_bound(struct range_match *match, struct slice sign, struct slice bound)
{
    const int order =
        compare_to(match, bound, match->ecosystem->single_equals_is_prefix && slice_is(sign, "="));
    const size_t numbers = count_numbers(bound);
    const struct {
        const char *sign;
        bool matches;
        size_t fixed;
    } operators[] = {
        {"", order == 0, 0},
        {"=", order == 0, 0},
        {"==", order == 0, 0},
        {"===", order == 0, 0},
        {"!=", order != 0, 0},
        {"<", order < 0, 0},
        {"<<", order < 0, 0},
        {"<=", order <= 0, 0},
        {">", order > 0, 0},
        {">>", order > 0, 0},
        {">=", order >= 0, 0},
        {"^", order >= 0, count_for_caret(bound)},
        {"~", order >= 0, MIN(numbers, 2U)},
        {"~=", order >= 0, MAX(numbers, 2U) - 1},
        {"~>", order >= 0, MAX(numbers, 2U) - 1},
    };

    for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
        if (slice_is(sign, operators[i].sign))
            return operators[i].matches && !is_too_short_a_tag(match, bound) &&
                   (operators[i].fixed == 0 ||
                    has_same_prefix(match->version, bound, operators[i].fixed));
    match->invalid = sign;
    return false;
}

/*
 * Takes the longest prefix whose characters are all in `set`, or with `inside` false, all outside
 * it.
 */
static struct slice take_span(struct slice *rest, const char *set, bool inside)
{
    size_t size = 0;

    while (size < rest->size && (rest->data[size] && strchr(set, rest->data[size])) == inside)
        size++;

    struct slice span = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return span;
}

static bool matches_all(struct range_match *match, struct slice rest)
{
    bool matches = true;

    do {
        struct slice sign = take_span(&rest, "<>=!^~", true);
        take_span(&rest, " ", true);

        const struct slice bound = take_span(&rest, " ,<>=", false);
        take_span(&rest, " ,", true);
        if (sign.size == 0 && slice_strip_prefix(&rest, "- ")) {
            matches &= matches_bound(match, SLICE(">="), bound);
            matches &= matches_bound(match, SLICE("<="), take_span(&rest, " ,", false));
        } else {
            matches &= matches_bound(match, sign, bound);
        }
        take_span(&rest, " ,", true);
    } while (rest.size > 0);
    return matches;
}

static bool matches_interval(struct range_match *match, struct slice *rest)
{
    const bool includes_low = slice_strip_prefix(rest, "[");
    const bool opens = includes_low || slice_strip_prefix(rest, "(");
    struct slice low = take_span(rest, "])", false), high = low;
    const bool includes_high = slice_strip_prefix(rest, "]");
    bool matches = true;

    if (!opens || !(includes_high || slice_strip_prefix(rest, ")")) || low.size == 0)
        match->invalid = SLICE("its brackets");
    slice_cut(low, ',', &low, &high);
    if (slice_trim(low).size > 0)
        matches &= matches_bound(match, slice_of(includes_low ? ">=" : ">"), slice_trim(low));
    if (slice_trim(high).size > 0)
        matches &= matches_bound(match, slice_of(includes_high ? "<=" : "<"), slice_trim(high));
    take_span(rest, " ,", true);
    return matches;
}

static bool matches_any(struct range_match *match, struct slice rest)
{
    bool matches = rest.size == 0;

    while (rest.size > 0 && match->invalid.size == 0) {
        if (slice_starts_with(rest, "[") || slice_starts_with(rest, "("))
            matches |= matches_interval(match, &rest);
        else
            matches |= matches_all(match, slice_trim(take_span(&rest, "|", false)));
        take_span(&rest, "| ", true);
    }
    return matches;
}

int version_range_check(enum ecosystem ecosystem, struct slice range, struct error *error)
{
    struct range_match match = {ecosystem_describe(ecosystem), SLICE("0"), {0}};

    matches_any(&match, range);
    return match.invalid.size == 0
               ? 0
               : FAIL(error, -EINVAL,
                      "'%.*s' is not a version or a range like '>=1.2,<2'; see %.*s",
                      SLICE_ARGS(range), SLICE_ARGS(match.invalid));
}

/* A digest, or a tag such as "latest", has no place in the order of versions. */
static bool is_unordered(const struct ecosystem_descriptor *ecosystem, struct slice version)
{
    return ecosystem->versions_are_digests &&
           (version.size >= DIGEST_SIZE_MIN || count_numbers(version) == 0);
}

bool version_range_contains(enum ecosystem ecosystem, struct slice range, struct slice version)
{
    if (range.size > 0 && is_unordered(ecosystem_describe(ecosystem), version))
        return slice_equal(range, version);
    return matches_any(&(struct range_match){ecosystem_describe(ecosystem), version, {0}}, range);
}
