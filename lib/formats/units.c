#include "lib/formats/units.h"

#include <inttypes.h>

#include "lib/base/text.h"

struct unit_spelling {
    const char *spellings;
    uint64_t factor;
};

static const struct unit_spelling size_units[] = {
    {"b bytes", 1},         {"kb", 1000},       {"k ki kib", KIB}, {"mb", 1000000},
    {"m mi mib", MIB},      {"gb", 1000000000}, {"g gi gib", GIB}, {"tb", 1000000000000},
    {"t ti tib", KIB *GIB}, {NULL, 0},
};

static const struct unit_spelling duration_units[] = {
    {"s sec secs second seconds", 1000},
    {"ms", 1},
    {"m min mins minute minutes", 60000},
    {"h hr hrs hour hours", 3600000},
    {"d day days", 86400000},
    {"w week weeks", 604800000},
    {NULL, 0},
};

static struct slice take_while(struct slice *rest, bool digits)
{
    size_t size = 0;

    while (size < rest->size && ascii_is_digit(rest->data[size]) == digits)
        size++;
    struct slice taken = slice_head(*rest, size);
    *rest = slice_skip(*rest, size);
    return taken;
}

/* A number with no unit has the first unit of the table. */
static uint64_t find_factor(const struct unit_spelling *units, struct slice name)
{
    if (name.size == 0)
        return units->factor;
    for (; units->spellings; units++) {
        struct slice rest = slice_of(units->spellings), spelling;
        while (slice_next_word(&rest, &spelling))
            if (slice_equal_nocase(name, spelling))
                return units->factor;
    }
    return 0;
}

/* Reads one number with its unit off `rest`. */
static bool take_quantity(struct slice *rest, const struct unit_spelling *units, uint64_t *value)
{
    uint64_t whole, fraction = 0, scale = 1;

    if (slice_to_number(take_while(rest, true), 10, UINT64_MAX, &whole) < 0)
        return false;
    if (slice_strip_prefix(rest, ".")) {
        struct slice digits = take_while(rest, true);
        /* Refuse three digits after a point, which could be a thousands separator. */
        if (digits.size > 2 || slice_to_number(digits, 10, 99, &fraction) < 0)
            return false;
        scale = digits.size == 1 ? 10 : 100;
    }
    uint64_t factor = find_factor(units, slice_trim(take_while(rest, false)));
    return factor > 0 && !__builtin_mul_overflow(whole, factor, value) &&
           !__builtin_add_overflow(*value, fraction * factor / scale, value);
}

int units_parse_size(struct slice text, uint64_t *bytes, struct error *error)
{
    struct slice rest = slice_trim(text);
    uint64_t value;

    if (!take_quantity(&rest, size_units, &value) || rest.size > 0)
        return FAIL(error, -EINVAL, "'%.*s' is not a size; write it like 500MiB or 10GB",
                    SLICE_ARGS(text));
    *bytes = value;
    return 0;
}

int units_parse_duration(struct slice text, uint64_t *ms, struct error *error)
{
    struct slice rest = slice_trim(text);
    uint64_t total = 0, part;
    bool first = true;

    do {
        /* Refuse "1h30": the 30 would be read as seconds, but looks like minutes. */
        bool bare = rest.size > 0 && !first && ascii_is_digit(rest.data[rest.size - 1]);
        if (bare || !take_quantity(&rest, duration_units, &part) ||
            __builtin_add_overflow(total, part, &total))
            return FAIL(error, -EINVAL, "'%.*s' is not a duration; write it like 30s, 90m or 3d",
                        SLICE_ARGS(text));
        first = false;
    } while (rest.size > 0);
    *ms = total;
    return 0;
}

struct units_text units_format_size(uint64_t bytes)
{
    static const char *const names[] = {"KiB", "MiB", "GiB", "TiB"};
    struct units_text out;
    double value = (double)bytes / 1024;
    size_t unit = 0;

    for (; value >= 1024 && unit + 1 < ARRAY_SIZE(names); unit++)
        value /= 1024;
    if (bytes < 1024)
        TEXT_FORMAT(out.text, "%" PRIu64 " B", bytes);
    else
        TEXT_FORMAT(out.text, "%.1f %s", value, names[unit]);
    return out;
}

struct units_text units_format_duration(uint64_t ms)
{
    struct units_text out;
    uint64_t seconds = ms / 1000;

    if (ms < 1000)
        TEXT_FORMAT(out.text, "%" PRIu64 "ms", ms);
    else if (seconds < 120)
        TEXT_FORMAT(out.text, "%" PRIu64 "s", seconds);
    else if (seconds < 7200)
        TEXT_FORMAT(out.text, "%" PRIu64 "m", seconds / 60);
    else if (seconds < 172800)
        TEXT_FORMAT(out.text, "%" PRIu64 "h", seconds / 3600);
    else
        TEXT_FORMAT(out.text, "%" PRIu64 "d", seconds / 86400);
    return out;
}
