#include "lib/formats/units.h"

#include "lib/base/clock.h"
#include "tests/unit/unit.h"

static void add_result(struct buffer *out, int status, uint64_t value)
{
    if (status < 0)
        buffer_add_text(out, "refused");
    else
        buffer_add_decimal(out, value);
}

static void describe_size(struct slice input, struct buffer *out)
{
    uint64_t value = 0;
    int status = units_parse_size(input, &value, &(struct error){0});

    add_result(out, status, value);
}

static void describe_duration(struct slice input, struct buffer *out)
{
    uint64_t value = 0;
    int status = units_parse_duration(input, &value, &(struct error){0});

    add_result(out, status, value);
}

static void describe_time(struct slice input, struct buffer *out)
{
    uint64_t value;
    buffer_add_text(out,
                    timestamp_parse(input, &value) < 0 ? "refused" : timestamp_format(value).text);
}

TEST(sizes)
{
    static const struct example examples[] = {
        {"512", "512"},           {"10GB", "10000000000"},
        {"10GiB", "10737418240"}, {"1.5 mib", "1572864"},
        {"", "refused"},          {"-1MB", "refused"},
        {"1,5GB", "refused"},     {"99999999999TiB", "refused"},
    };
    assert_examples(describe_size, examples);
}

TEST(durations)
{
    static const struct example examples[] = {
        {"250ms", "250"}, {"90m", "5400000"}, {"3d", "259200000"},         {"1h30m", "5400000"},
        {"30", "30000"},  {"m", "refused"},   {"3 fortnights", "refused"},
    };
    assert_examples(describe_duration, examples);
}

TEST(times)
{
    static const struct example examples[] = {
        {"2027-01-05", "2027-01-05T00:00:00.000000Z"},
        {"2027-01-05T10:00Z", "2027-01-05T10:00:00.000000Z"},
        {"2027-01-05 10:00:00.5+02:00", "2027-01-05T08:00:00.500000Z"},
        {"2028-02-29T23:59:59.999999Z", "2028-02-29T23:59:59.999999Z"},
        {"2027-02-29", "refused"},
        {"10:00", "refused"},
    };
    assert_examples(describe_time, examples);
}
