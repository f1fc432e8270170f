#include "pkgcache/ecosystems/npm/audit.h"
#include "pkgcache/ecosystems/npm/manifest.h"
#include "pkgcache/ecosystems/npm/packument.h"
#include "pkgcache/ecosystems/npm/paths.h"
#include "tests/unit/pkgcache/audit.h"
#include "tests/unit/pkgcache/examples.h"
#include "tests/unit/pkgcache/transform.h"
#include "tests/unit/unit.h"

static void describe_path(struct slice path, struct buffer *out)
{
    struct npm_tarball tarball;

    if (npm_parse_tarball_path(path, &tarball))
        buffer_format(out, "%s %s", tarball.name, tarball.version);
}

TEST(a_tarballs_path_gives_its_name_and_version)
{
    static const struct example examples[] = {
        {"a-1.2/-/a-1.2-3.0.0-rc.1.tgz", "a-1.2 3.0.0-rc.1"},
        {"@s/a/-/@s/a-1.0.0.tgz", "@s/a 1.0.0"},
        {"projects/7/npm/@s/a/-/a-1.0.0.tgz", "@s/a 1.0.0"},
        {"download/@s/a/1.0.0/5e5e", "@s/a 1.0.0"},
        {"packages/3.js/1.0.0/3.js-1.0.0.tgz", "3.js 1.0.0"},
        {"a/-/1.0.0.tgz", "a 1.0.0"},
        {"@s/files/5e/a-1.0.0.tgz", "@s/a 1.0.0"},
        {"a/1.0.0", ""},
        {"@s/3.js/latest", ""},
        {"a-1.0.0.tgz", ""},
        {"blobs/5e5e.tgz", ""},
        {"_a/-/_a-1.0.0.tgz", ""},
        {"", ""},
    };
    assert_examples(describe_path, examples);
}

static void describe_tarball(struct slice members, struct buffer *out)
{
    describe_contents(npm_examine, "pax", members, out);
}

TEST(a_tarball_gives_its_licence_and_whether_it_runs_code)
{
    static const struct example examples[] = {
        {"p/package.json={'license': 'MIT', 'scripts': {'test': 'x', 'install': ''}}", "MIT"},
        {"p/package.json=\xef\xbb\xbf{'license': {'type': 'ISC', 'url': 'GPL'}}", "ISC"},
        {"p/package.json={'licenses': ['MIT', {'type': 'Apache 2'}]}", "MIT OR Apache-2.0"},
        {"p/package.json={'license': 'GPL-3.0', 'licenses': ['MIT']}", "GPL-3.0"},
        {"p/package.json={'license': 'MIT', 'license': 'GPL-3.0'}", "GPL-3.0"},
        {"p/package.json={'license': 'MIT'}|q/package.json={'license': 'ISC'}", "MIT AND (ISC)"},
        {"p/package.json={'scripts': {'pre\\u0069nstall': 'x'}}", "runs "},
        {"p/package.json={'__proto__': {'scripts': {'install': 'x'}}}", "runs "},
        {"p/package.json={}|p/.//Binding.gyp=", "runs "},
        {"p/package.json={}|p/test/binding.gyp=|p/test/package.json=?", ""},
        {"p/package.json={}|p/node_modules/@s/b/package.json={'license': 'MIT'}", ""},
        {"p/package.json={}|p/node_modules/@s/b/package.json={'scripts': {'install': 1}}", "runs "},
        {"p/package.json={}|p/a/../package.json={}", "runs "},
        {"p/package.json={}|p/symlink=", "runs "},
        {"p/package.json={}|p/hardlink=", "runs "},
        {"p/package.json={", "runs "},
        {"p/index.js=", "failed"},
    };
    assert_examples(describe_tarball, examples);
}

TEST(a_catalog_has_each_versions_own_licence_and_scripts)
{
    CLEANUP(buffer_free) struct buffer catalog = {0};
    struct catalog_item item;

    assert_ok(transform_in_memory(
        npm_build_catalog, ECOSYSTEM_NPM, "a",
        SLICE("{\"license\": \"ISC\", \"versions\": {"
              "\"1.0.0\": {\"licenses\": [{\"type\": \"MIT\"}], \"hasInstallScript\": true},"
              "\"2.0.0\": {\"hasInstallScript\": false, \"config\": {\"license\": \"MIT\"}}}}"),
        &catalog));
    assert_true(catalog_find(buffer_slice(&catalog), SLICE("1.0.0"), &item));
    assert_slice(item.package.license, "MIT");
    assert_true(item.package.runs_code);
    assert_true(catalog_find(buffer_slice(&catalog), SLICE("2.0.0"), &item));
    assert_slice(item.package.license, "");
    assert_false(item.package.runs_code);
}

static json_t *run_audit(transform_function *function, struct slice body, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer json = with_double_quotes(body);
    struct error error = {0};
    json_t *report = audit_in_memory(function, buffer_slice(&json), &error);

    if (!report)
        buffer_add_text(out, error.text);
    return report;
}

static void describe_bulk(struct slice body, struct buffer *out)
{
    CLEANUP(json_release) json_t *report = run_audit(npm_audit_bulk, body, out);
    json_t *list, *each;
    const char *name;
    size_t i;

    json_object_foreach(report, name, list)
        json_array_foreach(list, i, each)
            buffer_format(out, "%s %s [%s] [%s];", name, json_text(each, "severity"),
                          json_text(each, "vulnerable_versions"),
                          json_text(each, "patched_versions"));
}

TEST(a_bulk_audit_gives_each_advisory_once_with_npms_ranges)
{
    static const struct example examples[] = {
        {"{'a': ['1.0.0', '2.0.1'], 'clean': ['1.0.0']}",
         "a moderate [>=0.0.0-0 <1.2.0 || >=2.0.0 <2.1.0] [>=2.1.0];"},
        {"{'a': ['1.2.0', '2.1.0']}", ""},
        {"{'b': ['1.0.0']}", "b critical [1.0.0 || >=3.0.0 <=3.1.0] [<0.0.0];"},
        {"{'c': ['1.0.0']}", "c low [*] [<0.0.0];"},
        {"{'a': '1.0.0'}", "the audit has no list of versions for 'a'"},
        {"{'a': [1]}", "the audit has a bad version for 'a'"},
        {"[]", "the audit is not a JSON object, at byte 2"},
        {"\x1f\x8b\x08\x01 a gzip header, and then no valid data",
         "the audit is badly compressed, or larger than 16 MiB"},
    };
    assert_examples(describe_bulk, examples);
}

static void describe_tree(struct slice body, struct buffer *out)
{
    CLEANUP(json_release) json_t *report = run_audit(npm_audit_tree, body, out);
    const json_t *metadata = json_object_get(report, "metadata");
    json_t *action, *each;
    size_t i, j;

    json_array_foreach(json_object_get(report, "actions"), i, action)
        json_array_foreach(json_object_get(action, "resolves"), j, each)
            buffer_format(out, "%s ", json_text(each, "path"));
    if (report)
        buffer_format(out, "%d of %d",
                      (int)json_count(json_object_get(metadata, "vulnerabilities"), "moderate"),
                      (int)json_count(metadata, "totalDependencies"));
}

TEST(a_tree_audit_gives_the_path_to_each_finding)
{
    static const struct example examples[] = {
        {"{'dependencies': {'a': {'version': '1.2.0'}, 'x': {'version': 'npm:a@2.0.0',"
         "'dependencies': {'local': {'dependencies': {'a': {'version': '1.0.0'}}}}}}}",
         "x x>local>a 2 of 3"},
        {"{'dependencies': {}}", "0 of 0"},
        {"{'a': ['1.0.0']}", "the audit's dependencies at '' are no object, or too deep"},
        {"{'dependencies': {'a': '1.0.0'}}", "the audit has a bad version for 'a'"},
    };
    assert_examples(describe_tree, examples);
}
