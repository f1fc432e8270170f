#include "lib/formats/json.h"
#include "pkgcache/ecosystems/pypi/examine.h"
#include "pkgcache/ecosystems/pypi/json_api.h"
#include "pkgcache/ecosystems/pypi/page.h"
#include "tests/unit/pkgcache/examples.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

#define WHEEL "a-1.dist-info/METADATA="
#define APPROVED "Classifier: License :: OSI Approved"

static void describe_zip(struct slice members, struct buffer *out)
{
    describe_contents(pypi_examine, "zip", members, out);
}

TEST(metadata_gives_the_licence_from_its_most_exact_field)
{
    static const struct example examples[] = {
        {WHEEL "License: GPL\r\nlicense-expression: MIT OR ISC\r\n", "(MIT OR ISC)"},
        {WHEEL "License: Apache 2\n" APPROVED " :: MIT License", "Apache-2.0"},
        {WHEEL "License: Copyright A\n   \n   License: GPL\n" APPROVED "\n" APPROVED
               " :: MIT License\n" APPROVED " :: ISC License (ISCL)",
         "MIT AND ISC"},
        {WHEEL "Classifier: License :: Other/Proprietary License", "NOASSERTION"},
        {WHEEL "Name: a\r\n\r\nLicense: MIT", ""},
        {"b/PKG-INFO=License: MIT|" WHEEL "License: ISC|c/PKG-INFO=License: MIT", "ISC"},
        {"a/b-1.dist-info/METADATA=License: MIT|" WHEEL, ""},
        {"a-1/PKG-INFO=License: MIT|a-1/a.egg-info/PKG-INFO=License: ISC", "runs MIT"},
        {"a-1/setup.py=", "runs "},
    };
    assert_examples(describe_zip, examples);
}

TEST(a_tar_is_never_taken_for_a_wheel)
{
    CLEANUP(buffer_free) struct buffer out = BUFFER_UP_TO(KIB);

    describe_contents(pypi_examine, "gnutar", SLICE("PK.dist-info/METADATA="), &out);
    assert_buffer(&out, "runs ");
}

static void describe_status(struct slice page, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer text = with_double_quotes(page);
    const struct pypi_status status = pypi_read_status(buffer_slice(&text));

    buffer_format(out, "%s: %s", status.status, status.reason);
}

TEST(a_page_gives_its_projects_status)
{
    static const struct example examples[] = {
        {"{'files': [], 'project-status': {'status': 'archived', 'reason': 'a'}}", "archived: a"},
        {"<meta content='quarantined' name='pypi:project-status'>"
         "<META name=pypi:project-status-reason content='a &amp; b'>",
         "quarantined: a & b"},
        {"<!-- <meta name='pypi:project-status' content='archived'> -->", ": "},
        {"{'files': [{'project-status': {'status': 'archived'}}]}", ": "},
    };
    assert_examples(describe_status, examples);
}

static void render(view_renderer *renderer, struct slice source, struct slice detail,
                   struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    static struct index_view view;

    assert_ok(transform_in_memory(
        pypi_build_catalog, ECOSYSTEM_PYPI, "a",
        SLICE("<a href=a-1.10.zip><a href=a-1.9.zip><a href=a-1.10-py3-none-any.whl>"
              "<a href=a-2b1.zip><a href=a-3.zip data-yanked>"),
        &catalog));
    view_init(&view, renderer);
    view.transform.source.bytes = source;
    view.catalog.bytes = buffer_slice(&catalog);
    TEXT_COPY(view.transform.name, SLICE("a"));
    TEXT_COPY(view.detail, detail);
    assert_ok(view.transform.function(&view.transform, &(struct error){0}));
    buffer_add(out, slice_trim(buffer_slice(&view.transform.out.text)));
    sink_free(&view.transform.out);
    view_free(&view);
}

static void describe_version(struct slice asked, struct buffer *out)
{
    render(pypi_render_version, SLICE(""), asked, out);
}

TEST(the_latest_version_is_the_highest_release_that_is_not_yanked)
{
    static const struct example examples[] = {
        {"", "1.10"}, {"2.0beta1", "2b1"}, {"3", "3"}, {"4", ""}};
    assert_examples(describe_version, examples);
}

static void describe_project(struct slice source, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer json = with_double_quotes(source), text = BUFFER_UP_TO(MIB);
    const json_t *file;
    size_t i;

    render(pypi_render_project, buffer_slice(&json), SLICE("1.10"), &text);

    CLEANUP(json_release) json_t *project = json_parse(buffer_slice(&text), NULL);
    buffer_format(out, "%s, %zu releases", json_text(json_object_get(project, "info"), "summary"),
                  json_object_size(json_object_get(project, "releases")));
    json_array_foreach(json_object_get(project, "urls"), i, file)
        buffer_format(out, ", %s", json_text(file, "python_version"));
}

TEST(the_json_api_takes_a_description_of_the_same_version_and_never_its_files)
{
    static const struct example examples[] = {
        {"{'info': {'version': '1.10.0', 'summary': 'A'}, 'urls': [{}], 'releases': {'9': []}}",
         "A, 4 releases, source, py3"},
        {"{'info': {'version': '3', 'summary': 'A'}}", ", 4 releases, source, py3"},
        {"<html>Sign in</html>", ", 4 releases, source, py3"},
    };
    assert_examples(describe_project, examples);
}
