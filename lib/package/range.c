#include "lib/package/range.h"

/* One pass over a range both validates the range and tests a version against it. */
struct trial {
    const struct ecosystem_descriptor *ecosystem;
    struct slice version;
    struct slice fault; /* the part of the range that is invalid, if any */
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
static bool starts_alike(struct slice version, struct slice start, size_t count)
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
static bool is_family(const struct ecosystem_descriptor *ecosystem, struct slice *bound)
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
static int compare_to(struct trial *trial, struct slice bound, bool as_family)
{
    struct slice version = trial->version, whole = bound;

    as_family |= is_family(trial->ecosystem, &bound);
    if (slice_is(whole, "*"))
        return 0;
    if (!looks_like_version(trial->ecosystem, bound))
        trial->fault = whole.size > 0 ? whole : SLICE("its end");
    if (as_family && starts_alike(version, bound, SIZE_MAX))
        return 0;
    if (trial->ecosystem->ignores_local_version && !slice_contains(bound, "+"))
        slice_cut(version, '+', &version, NULL);
    return trial->ecosystem->compare(version, bound);
}

/* How many leading numbers "^" keeps fixed: all up to and including the first that is not zero. */
static size_t count_for_caret(struct slice bound)
{
    size_t count = 1;

    while (count < count_numbers(bound) && starts_alike(bound, SLICE("0.0.0"), count))
        count++;
    return count;
}

static bool passes(struct trial *trial, struct slice sign, struct slice bound)
{
    const int order =
        compare_to(trial, bound, trial->ecosystem->single_equals_is_prefix && slice_is(sign, "="));
    const size_t numbers = count_numbers(bound);
    const struct {
        const char *sign;
        bool holds;
        size_t fixed;
    } meanings[] = {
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
    };

    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
        if (slice_is(sign, meanings[i].sign))
            return meanings[i].holds && (meanings[i].fixed == 0 ||
                                         starts_alike(trial->version, bound, meanings[i].fixed));
    trial->fault = sign;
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

static bool passes_all(struct trial *trial, struct slice rest)
{
    bool holds = true;

    do {
        struct slice sign = take_span(&rest, "<>=!^~", true);
        take_span(&rest, " ", true);

        const struct slice bound = take_span(&rest, " ,<>=", false);
        take_span(&rest, " ,", true);
        if (sign.size == 0 && slice_strip_prefix(&rest, "- ")) {
            holds &= passes(trial, SLICE(">="), bound);
            holds &= passes(trial, SLICE("<="), take_span(&rest, " ,", false));
        } else {
            holds &= passes(trial, sign, bound);
        }
        take_span(&rest, " ,", true);
    } while (rest.size > 0);
    return holds;
}

static bool passes_interval(struct trial *trial, struct slice *rest)
{
    const bool holds_low = slice_strip_prefix(rest, "[");
    const bool opens = holds_low || slice_strip_prefix(rest, "(");
    struct slice low = take_span(rest, "])", false), high = low;
    const bool holds_high = slice_strip_prefix(rest, "]");
    bool holds = true;

    if (!opens || !(holds_high || slice_strip_prefix(rest, ")")) || low.size == 0)
        trial->fault = SLICE("its brackets");
    slice_cut(low, ',', &low, &high);
    if (slice_trim(low).size > 0)
        holds &= passes(trial, slice_of(holds_low ? ">=" : ">"), slice_trim(low));
    if (slice_trim(high).size > 0)
        holds &= passes(trial, slice_of(holds_high ? "<=" : "<"), slice_trim(high));
    take_span(rest, " ,", true);
    return holds;
}

static bool passes_any(struct trial *trial, struct slice rest)
{
    bool holds = rest.size == 0;

    while (rest.size > 0 && trial->fault.size == 0) {
        if (slice_starts_with(rest, "[") || slice_starts_with(rest, "("))
            holds |= passes_interval(trial, &rest);
        else
            holds |= passes_all(trial, slice_trim(take_span(&rest, "|", false)));
        take_span(&rest, "| ", true);
    }
    return holds;
}

int version_range_check(enum ecosystem ecosystem, struct slice range, struct error *error)
{
    struct trial trial = {ecosystem_describe(ecosystem), SLICE("0"), {0}};

    passes_any(&trial, range);
    return trial.fault.size == 0
               ? 0
               : FAIL(error, -EINVAL,
                      "'%.*s' is not a version or a range like '>=1.2,<2'; see %.*s",
                      SLICE_ARGS(range), SLICE_ARGS(trial.fault));
}

bool version_range_holds(enum ecosystem ecosystem, struct slice range, struct slice version)
{
    return passes_any(&(struct trial){ecosystem_describe(ecosystem), version, {0}}, range);
}
