#include "lib/policy/pattern.h"

#include "lib/policy/public_suffix.h"
#include "tests/unit/unit.h"

/* The input is two patterns. */
static void describe_cover(struct slice input, struct buffer *out)
{
    struct pattern outer, inner;
    struct slice first, second;
    struct error error;

    assert_true(slice_cut(input, ' ', &first, &second));
    assert_ok(pattern_parse(first, &outer, &error));
    assert_ok(pattern_parse(second, &inner, &error));
    buffer_add_text(out, pattern_covers(&outer, &inner) ? "yes" : "no");
}

TEST(star_inside_a_name_stands_for_one_label_or_part_of_one)
{
    static const struct example examples[] = {
        {"ec2.*.example.com ec2.eu-west-1.example.com", "yes"},
        {"EC2.*.Example.com. ec2.eu.example.com", "yes"},
        {"ec2.*.example.com ec2.a.b.example.com", "no"},
        {"ec2.*.example.com ec2.example.com", "no"},
        {"ec2.*.example.com x.ec2.eu.example.com", "no"},
        {"*-ml.example.com eu-ml.example.com", "yes"},
        {"*-ml.example.com a.eu-ml.example.com", "no"},
        {"*-ml.example.com eu-mlx.example.com", "no"},
        {"*.s3.*.example.com a.b.s3.eu.example.com", "yes"},
        {"*.s3.*.example.com s3.eu.example.com", "no"},
        {"*.example.com ec2.*.example.com", "yes"},
    };
    assert_examples(describe_cover, examples);
}

static void describe_breadth(struct slice input, struct buffer *out)
{
    struct pattern pattern;
    struct error error;

    assert_ok(pattern_parse(input, &pattern, &error));

    const struct pattern_breadth breadth = pattern_breadth(&pattern);
    buffer_add_text(out, breadth.kind == BREADTH_ONE_OWNER ? "one owner"
                         : breadth.kind == BREADTH_SHARED  ? "shared"
                                                           : "top level");
}

TEST(wildcard_is_as_broad_as_any_public_suffix_that_it_covers)
{
    static const struct example examples[] = {
        {"*.example.com", "one owner"},
        {"*.com", "top level"},
        {"example.*", "top level"},
        {"*-ml.com", "top level"},
        {"*.s3.amazonaws.com", "shared"},
        {"*.amazonaws.com", "shared"},
        {".amazonaws.com", "shared"},
        {"*.*.amazonaws.com", "shared"},
        {"my-*.s3.amazonaws.com", "shared"},
        {"mine.s3.amazonaws.com", "one owner"},
        {"*.mine.s3.amazonaws.com", "one owner"},
        {"sts*.amazonaws.com", "one owner"},
    };
    assert_examples(describe_breadth, examples);
}
