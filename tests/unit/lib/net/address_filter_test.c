#include "lib/net/address_filter.h"

#include "tests/unit/unit.h"

static struct address_filter filter;

static void describe(struct slice input, struct buffer *out)
{
    static const char *const names[] = {"special", "private", "public"};
    struct address address;

    assert_ok(address_parse(input, &address));
    buffer_add_text(out, names[address_filter_classify(&filter, &address)]);
}

TEST(no_encoding_of_a_private_address_is_public)
{
    static const struct example examples[] = {
        {"::ffff:10.0.0.1", "private"},
        {"64:ff9b::a00:1", "private"},
        {"2002:a00:1::", "private"},
        {"100.64.0.1", "private"},
        {"fd00::1", "private"},
        {"0.0.0.0", "special"},
        {"::", "special"},
        {"::10.0.0.1", "private"},
        {"2001::1", "private"},
        {"224.0.0.1", "private"},
        {"255.255.255.255", "private"},
        {"198.18.0.1", "private"},
    };
    assert_examples(describe, examples);
}

TEST(loopback_link_local_and_metadata_are_special)
{
    static const struct example examples[] = {
        {"127.9.9.9", "special"},          {"::1", "special"},
        {"169.254.169.254", "special"},    {"::ffff:169.254.169.254", "special"},
        {"64:ff9b::a9fe:a9fe", "special"}, {"2002:7f00:1::", "special"},
        {"fd00:ec2::254", "special"},      {"100.100.100.200", "special"},
        {"168.63.129.16", "special"},      {"fe80::1", "special"},
    };
    assert_examples(describe, examples);
}

TEST(range_boundaries_are_exact)
{
    static const struct example examples[] = {
        {"9.255.255.255", "public"},   {"11.0.0.0", "public"},
        {"100.63.255.255", "public"},  {"100.127.255.255", "private"},
        {"100.128.0.0", "public"},     {"172.15.255.255", "public"},
        {"172.31.255.255", "private"}, {"172.32.0.0", "public"},
        {"223.255.255.255", "public"}, {"2600::1", "public"},
        {"64:ff9b::b00:1", "private"}, {"4000::1", "private"},
    };
    assert_examples(describe, examples);
}

TEST(public_ranges_do_not_override_special_or_host_addresses)
{
    static const struct example examples[] = {
        {"10.0.0.1", "public"}, {"10.0.0.2", "private"}, {"169.254.169.254", "special"}};

    filter.treated_as_public.count = filter.host.count = 1;
    assert_ok(ip_range_parse(SLICE("0.0.0.0/0"), &filter.treated_as_public.ranges[0]));
    assert_ok(address_parse(SLICE("10.0.0.2"), &filter.host.addresses[0]));
    assert_examples(describe, examples);
    filter.treated_as_public.count = filter.host.count = 0;
}

TEST(public_nat64_prefix_is_public_only_for_public_ipv4_addresses)
{
    static const struct example examples[] = {
        {"64:ff9b::b00:1", "public"}, {"64:ff9b::a00:1", "private"}, {"64:ff9b::b00:2", "private"}};

    filter.treated_as_public.count = filter.host.count = 1;
    assert_ok(ip_range_parse(SLICE("64:ff9b::/96"), &filter.treated_as_public.ranges[0]));
    assert_ok(address_parse(SLICE("11.0.0.2"), &filter.host.addresses[0]));
    assert_examples(describe, examples);
    filter.treated_as_public.count = filter.host.count = 0;
}
