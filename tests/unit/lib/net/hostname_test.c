#include "lib/net/hostname.h"

#include "tests/unit/unit.h"

static void describe(struct slice input, struct buffer *out)
{
    struct hostname name;
    buffer_add(out, hostname_parse(input, &name) < 0 ? SLICE("refused") : hostname_slice(&name));
}

TEST(case_and_trailing_dot_are_normalized)
{
    static const struct example examples[] = {
        {"BAD.wild.test.", "bad.wild.test"},
        {"_db._tcp.Wild.test", "_db._tcp.wild.test"},
        {"localhost", "localhost"},
        {"1.2.3.test", "1.2.3.test"},
        {"xn--bcher-kva.test", "xn--bcher-kva.test"},
    };
    assert_examples(describe, examples);
}

TEST(invalid_host_names_are_rejected)
{
    static const struct example examples[] = {
        {"", "refused"},         {".", "refused"},           {"a..test", "refused"},
        {".a.test", "refused"},  {"a.test..", "refused"},    {"a b.test", "refused"},
        {"a.test\n", "refused"}, {"*.test", "refused"},      {"a.test:80", "refused"},
        {"a%2etest", "refused"}, {"bücher.test", "refused"}, {"a@b.test", "refused"},
    };
    assert_examples(describe, examples);
}

TEST(names_that_parse_as_ipv4_addresses_are_rejected)
{
    static const struct example examples[] = {
        {"192.0.2.1", "refused"},  {"192.0.2.1.", "refused"}, {"3221225985", "refused"},
        {"0xC0000201", "refused"}, {"192.1", "refused"},      {"0300.0.2.01", "refused"},
        {"a.0x", "refused"},       {"a.0xg", "a.0xg"},
    };
    assert_examples(describe, examples);
}

TEST(embedded_nul_is_rejected_and_the_output_is_untouched)
{
    struct hostname name;

    assert_ok(hostname_parse(SLICE("ok.test"), &name));
    assert_int_equal(hostname_parse(SLICE("bad.test\0.wild.test"), &name), -EINVAL);
    assert_string_equal(name.text, "ok.test");
}

TEST(label_and_name_lengths_are_limited)
{
    char text[HOSTNAME_LENGTH_MAX + 1];
    struct hostname name;

    memset(text, 'a', sizeof(text));
    assert_ok(hostname_parse((struct slice){text, 63}, &name));
    assert_int_equal(hostname_parse((struct slice){text, 64}, &name), -EINVAL);
    text[63] = text[127] = text[191] = '.';
    assert_ok(hostname_parse((struct slice){text, 253}, &name));
    assert_int_equal(hostname_parse((struct slice){text, 254}, &name), -EINVAL);
    text[253] = '.';
    assert_ok(hostname_parse((struct slice){text, 254}, &name));
    assert_int_equal(name.length, 253);
}
