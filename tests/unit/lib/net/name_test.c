#include "lib/net/name.h"

#include "tests/unit/unit.h"

static void describe(struct slice input, struct buffer *out)
{
    struct name name;
    buffer_add(out, name_parse(input, &name) < 0 ? SLICE("refused") : name_slice(&name));
}

TEST(n1_case_and_a_final_dot_are_folded)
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

TEST(what_is_not_a_name_is_refused)
{
    static const struct example examples[] = {
        {"", "refused"},         {".", "refused"},           {"a..test", "refused"},
        {".a.test", "refused"},  {"a.test..", "refused"},    {"a b.test", "refused"},
        {"a.test\n", "refused"}, {"*.test", "refused"},      {"a.test:80", "refused"},
        {"a%2etest", "refused"}, {"bücher.test", "refused"}, {"a@b.test", "refused"},
    };
    assert_examples(describe, examples);
}

TEST(what_other_software_reads_as_an_address_is_refused)
{
    static const struct example examples[] = {
        {"192.0.2.1", "refused"},  {"192.0.2.1.", "refused"}, {"3221225985", "refused"},
        {"0xC0000201", "refused"}, {"192.1", "refused"},      {"0300.0.2.01", "refused"},
        {"a.0x", "refused"},       {"a.0xg", "a.0xg"},
    };
    assert_examples(describe, examples);
}

TEST(n2_a_nul_is_refused_and_the_output_is_untouched)
{
    struct name name;

    assert_ok(name_parse(SLICE("ok.test"), &name));
    assert_int_equal(name_parse(SLICE("bad.test\0.wild.test"), &name), -EINVAL);
    assert_string_equal(name.text, "ok.test");
}

TEST(labels_and_names_have_their_limits)
{
    char text[NAME_LENGTH_MAX + 1];
    struct name name;

    memset(text, 'a', sizeof(text));
    assert_ok(name_parse((struct slice){text, 63}, &name));
    assert_int_equal(name_parse((struct slice){text, 64}, &name), -EINVAL);
    text[63] = text[127] = text[191] = '.';
    assert_ok(name_parse((struct slice){text, 253}, &name));
    assert_int_equal(name_parse((struct slice){text, 254}, &name), -EINVAL);
    text[253] = '.';
    assert_ok(name_parse((struct slice){text, 254}, &name));
    assert_int_equal(name.length, 253);
}
