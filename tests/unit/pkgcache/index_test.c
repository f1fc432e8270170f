#include "lib/package/ecosystems/go/escape.h"
#include "pkgcache/ecosystems/go/module.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "pkgcache/index/json_walk.h"
#include "pkgcache/index/osv.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

static bool drop_b(void *context, struct json_step *step)
{
    (void)context;
    if (json_step_is_at(step, "x *") && step->kind == STEP_STRING)
        step->text = SLICE("\"new\"");
    return step->depth == 0 || !slice_is(step->keys[step->depth - 1], "b");
}

static void describe_walk(struct slice text, struct buffer *out)
{
    CLEANUP(sink_free) struct index_sink sink = SINK_NONE;
    struct error error;

    if (json_walk_run(&(struct index_source){.bytes = text},
                      &(struct json_walk){drop_b, .out = &sink}, &error) < 0)
        buffer_add_text(out, error.text);
    else
        buffer_add(out, buffer_slice(&sink.text));
}

TEST(a_walk_writes_valid_json_whatever_it_drops)
{
    static const struct example examples[] = {
        {"{\"b\": {\"a\": [1]}, \"a\": 1e400, \"c\": [null, {\"b\": 2}, []], \"b\": 3}",
         "{\"a\":1e400,\"c\":[null,{},[]]}"},
        {"{\"x\": [\"old\", true], \"\\u0062\": 1, \"q\\\"\": \"\\n\"}",
         "{\"x\":[\"\\\"new\\\"\",true],\"q\\\"\":\"\\n\"}"},
        {"[]", "the index cannot be read: it is not an object"},
        {"{\"a\": 1", "the index cannot be read: it is not valid JSON"},
        {"{} {}", "the index cannot be read: it is not valid JSON"},
        {"", "the index cannot be read: it is not valid JSON"},
    };
    assert_examples(describe_walk, examples);
}

static void describe_page(struct slice page, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item;

    if (transform_in_memory(pypi_build_catalog, ECOSYSTEM_PYPI, "a-b", page, &catalog) < 0)
        buffer_add_text(out, "refused");
    for (struct slice rest = keyed_records(buffer_slice(&catalog)); catalog_next(&rest, &item);) {
        const struct pypi_extra extra = pypi_extra_of(&item);
        buffer_format(out, "%.*s %.*s [%.*s]%s%s%s;", SLICE_ARGS(item.package.version),
                      SLICE_ARGS(item.url), SLICE_ARGS(extra.requires_python),
                      extra.is_yanked ? " yanked" : "", extra.has_metadata ? " metadata" : "",
                      item.package.checksums.kinds ? " hashed" : "");
    }
}

TEST(pages_are_read_as_real_indexes_write_them)
{
    static const struct example examples[] = {
        {"<A HREF=../A.B-1.0.tar.gz#md5=00112233445566778899aabbccddeeff data-yanked>x</A>",
         "1.0 ../A.B-1.0.tar.gz [] yanked hashed;"},
        {"<a\n data-requires-python='&gt;=3.8,&#60;4' "
         "href=\"a_b-2%2Bcpu-py3-none-any.whl?a=1&amp;b\" "
         "data-dist-info-metadata=\"true\"/>",
         "2+cpu a_b-2%2Bcpu-py3-none-any.whl?a=1&b [>=3.8,<4] metadata;"},
        {"<!-- <a href=a-b-1.zip> --><abbr href=a-b-2.zip><a href=other-1.zip><a href=../>", ""},
        {"{\"files\": [{\"yanked\": false, \"core-metadata\": false, \"requires-python\": null, "
         "\"url\": \"u\", \"filename\": \"a-b-1.0-beta.zip\"}, {\"filename\": \"../a-b-1.zip\"}]}",
         "1.0-beta u [];"},
        {"{\"error\": \"sign in\"}", "refused"},
        {"Bad gateway", "refused"},
    };
    assert_examples(describe_page, examples);
}

static void describe_rating(struct slice vector, struct buffer *out)
{
    buffer_add_text(out, severity_name(cvss_rate(vector)));
}

TEST(cvss_vectors_are_rated_by_base_score)
{
    static const struct example examples[] = {
        {"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H", "critical"}, /* 9.8 */
        {"CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:C/C:H/I:H/A:H", "critical"}, /* 9.0 */
        {"CVSS:3.1/AV:N/AC:L/PR:L/UI:N/S:U/C:H/I:H/A:H", "high"},     /* 8.8 */
        {"CVSS:3.1/AV:L/AC:H/PR:L/UI:N/S:U/C:H/I:H/A:H", "high"},     /* 7.0 */
        {"CVSS:3.0/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N", "medium"},   /* 6.1 */
        {"CVSS:3.1/AV:N/AC:H/PR:N/UI:N/S:U/C:L/I:N/A:N", "low"},      /* 3.7 */
        {"CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N", "critical"},
        {"AV:N/AC:L/Au:N/C:P/I:P/A:P", "none"},
    };
    assert_examples(describe_rating, examples);
}

/* "RELEASE VERSION" */
static void describe_advisory(struct slice asked, struct buffer *out)
{
    CLEANUP(json_release)
    json_t *record = json_parse(
        SLICE("{\"id\": \"DSA-1\", \"affected\": [{\"package\": {\"ecosystem\": \"Debian:12\", "
              "\"name\": \"src\"}, \"versions\": [\"9.1\"], \"ranges\": [{\"type\": \"ECOSYSTEM\", "
              "\"events\": [{\"introduced\": \"3\"}, {\"last_affected\": \"4\"}, {\"fixed\": "
              "\"2~rc1\"}, {\"introduced\": \"0\"}]}, {\"type\": \"GIT\", \"events\": "
              "[{\"introduced\": \"0\"}]}]}]}"),
        NULL);
    struct package package = {ECOSYSTEM_APT, .name = SLICE("bin"), .version = SLICE("100"),
                              .source_name = SLICE("src")};
    struct transform transform;
    struct advisory found;

    transform_init(&transform, NULL);
    osv_add_record(&transform, feed_for(ECOSYSTEM_APT, SLICE("")), record);
    assert_ok(catalog_finish(&transform, 0));
    slice_cut(asked, ' ', &package.distribution, &package.source_version);
    if (advisory_find(buffer_slice(&transform.out.text), &package, &found))
        buffer_add(out, found.id);
    sink_free(&transform.out);
}

TEST(an_advisory_covers_its_ranges_in_its_own_release)
{
    static const struct example examples[] = {
        {"Debian:12 1.9", "DSA-1"}, {"Debian:12 2~rc1", ""}, {"Debian:12 3", "DSA-1"},
        {"Debian:12 4", "DSA-1"},   {"Debian:12 4-1", ""},   {"Debian:12 9.1", "DSA-1"},
        {"Debian:13 1.9", ""},      {"Debian 1.9", "DSA-1"},
    };
    assert_examples(describe_advisory, examples);
}

static void describe_unescaped(struct slice path, struct buffer *out)
{
    struct package_name name;
    buffer_add_text(out, go_unescape(path, &name) ? name.text : "none");
}

TEST(a_module_has_one_spelling_in_a_path)
{
    static const struct example examples[] = {
        {"x.test/!big/a", "x.test/Big/a"}, {"x.test/Big", "none"}, {"x!", "none"}, {"x!1", "none"}};
    assert_examples(describe_unescaped, examples);
}
