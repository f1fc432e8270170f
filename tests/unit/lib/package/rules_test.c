#include "lib/package/advisory.h"
#include "lib/package/selector.h"
#include "tests/unit/unit.h"

/* "SELECTOR | NAME VERSION..." gives the versions that match. */
static void describe_matches(struct slice text, struct buffer *out)
{
    struct slice rule = {0}, name, version;
    struct package_selector selector;
    struct error error;

    slice_cut_last(text, '|', &rule, &text);
    if (selector_parse(rule, &selector, &error) < 0) {
        buffer_add_text(out, error.text);
        return;
    }
    slice_next_word(&text, &name);
    while (slice_next_word(&text, &version))
        if (selector_matches(&selector, selector.ecosystem, name, version))
            buffer_format(out, "%.*s ", SLICE_ARGS(version));
}

TEST(selectors_follow_each_ecosystems_syntax)
{
    static const struct example examples[] = {
        {"pypi:requests<2.32 | Requests 2.4 2.32rc1 2.32.0 2.100", "2.4 2.32rc1 "},
        {"PyPI: A_b.c >= 1, != 1.5.*, <2 | a-b--c 0.9 1 1.5.2 1.50 2", "1 1.50 "},
        {"pypi:a~=1.4.5 | a 1.4.4 1.4.9 1.5", "1.4.9 "},
        {"pypi:a==1.0 | a 1 1.0.0+cpu 1.0.post1 1!1.0", "1 1.0.0+cpu "},
        {"npm:tar@7.5.2 | tar 7.5.2 7.5.20", "7.5.2 "},
        {"npm:tar@7 | tar 6.9.9 7.0.0 7.9.1 70.0.0", "7.0.0 7.9.1 "},
        {"npm:tar<=7 | tar 7.9.1 8.0.0", "7.9.1 "},
        {"npm:a@^0.2.3 || 2.x || 4.0.0 - 4.1 | a 0.2.2 0.2.9 0.3.0 2.1.0 4.1.7 4.2.0",
         "0.2.9 2.1.0 4.1.7 "},
        {"npm:a@~1.2.3 | a 1.2.4 1.3.0", "1.2.4 "},
        {"npm:@acme/* | @acme/a 1.0.0", "1.0.0 "},
        {"npm:@acme/* | @acme-evil/a 1.0.0", ""},
        {"npm:JSONStream | jsonstream 1.0.0", ""},
        {"npm:a*b*b | ab 1.0.0", ""},
        {"cargo:Serde_Json@^1 | serde-json 1.5.0 2.0.0", "1.5.0 "},
        {"go:x.test/A@<v1.2.0 | x.test/A v1.1.0 v1.2.0-0.2020-abc v1.2.0",
         "v1.1.0 v1.2.0-0.2020-abc "},
        {"apt:g++ (<< 4:12) | g++ 13 4:12~rc1 4:12", "13 4:12~rc1 "},
        {"maven:org.x:a:[1.0,2.0),[3] | org.x:a 1 2.0-beta 2.0 3.0", "1 2.0-beta 3.0 "},
        {"conda:numpy=1.2 | NumPy 1.2 1.2.5 1.20", "1.2 1.2.5 "},
        {"conda:a<1.1 | a 1.1dev1 1.1a1 1.1.0rc1 1.1.0 1.1post1 1!0.1", "1.1dev1 1.1a1 1.1.0rc1 "},
        {"pkg:npm/%40s/a@1.0.0 | @s/a 1.0.0 1.0.1", "1.0.0 "},
        {"npm:a@latest |", "'latest' is not a version or a range like '>=1.2,<2'; see latest"},
        {"pypi:a=>1 |", "'=>1' is not a version or a range like '>=1.2,<2'; see =>"},
        {"pypi:a< |", "'<' is not a version or a range like '>=1.2,<2'; see its end"},
        {"npm:@acme |", "write '@acme/*' for a whole scope"},
        {"maven:org.x |", "write GROUP:ARTIFACT, or 'org.x:*' for a whole group"},
    };
    assert_examples(describe_matches, examples);
}

TEST(ecosystems_keep_their_stored_numbers)
{
    assert_true(slice_starts_with(SLICE(ECOSYSTEM_NAMES), "apt pypi npm cargo go conda maven"));
}

TEST(every_descriptor_has_its_required_members)
{
    struct slice names = SLICE(ECOSYSTEM_NAMES), name;

    for (enum ecosystem ecosystem = 0; slice_next_word(&names, &name); ecosystem++) {
        const struct ecosystem_descriptor *descriptor = ecosystem_describe(ecosystem);
        assert_true(slice_is(name, descriptor->name));
        assert_true(descriptor->compare && descriptor->purl_type && descriptor->usual_path &&
                    descriptor->unescaped_in_path);
        assert_true(!descriptor->refusal_content_type == !descriptor->refusal_member);
    }
}

TEST(a_package_gets_the_feed_of_its_distribution)
{
    assert_string_equal(feed_name(feed_for(ECOSYSTEM_APT, SLICE(""))), "Debian");
    assert_string_equal(feed_name(feed_for(ECOSYSTEM_APT, SLICE("Ubuntu:24.04"))), "Ubuntu");
    assert_string_equal(feed_name(feed_for(ECOSYSTEM_CARGO, SLICE(""))), "crates.io");
    assert_int_equal(feed_for(ECOSYSTEM_CONDA, SLICE("")), FEED_NONE);
}
