#include "lib/package/ecosystems/nuget/layout.h"
#include "lib/package/ecosystems/nuget/lockfiles.h"
#include "lib/package/ecosystems/nuget/version.h"
#include "tests/unit/unit.h"

#define ZEROS_BASE64                                                                               \
    "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=="
#define LOCK(targets) "{\"version\": 2, \"dependencies\": {\n" targets "}}"
#define SOURCES(elements) "<configuration><packageSources>" elements "</packageSources>"
#define PUBLIC "<add key=\"nuget.org\" value=\"https://" NUGET_PUBLIC_HOST "/v3/index.json\" />"
#define CORP "<add value = 'https://corp.example/index.json'\n key='corp'/>"

TEST(versions_are_ordered_as_nuget_orders_them)
{
    /* The pre-releases are those of NuGet's page on versioning. */
    struct slice rest = SLICE("1.0.0.9 1.0.1-1 1.0.1-aaa 1.0.1-alpha10 1.0.1-Alpha2 1.0.1-beta "
                              "1.0.1-OPEN 1.0.1-rc.2 1.0.1-rc.10 1.0.1-zzz 1.0.1 1.0.1.1-rc "
                              "1.0.1.1 1.0.1.10 1.0.2 1.10 2");

    for (struct slice lower, higher; slice_next_word(&rest, &lower);)
        for (struct slice others = rest; slice_next_word(&others, &higher);)
            assert_true(nuget_compare(lower, higher) < 0 && nuget_compare(higher, lower) > 0);
    assert_int_equal(nuget_compare(SLICE("1.0-RC+a"), SLICE("01.0.0.0-rc+b")), 0);
}

static void describe_version(struct slice text, struct buffer *out)
{
    const struct nuget_version version = nuget_normalise_version(text);
    buffer_add_text(out, version.text);
}

TEST(a_version_has_one_spelling)
{
    static const struct example examples[] = {
        {"1", "1.0.0"},
        {"1.01.1.0", "1.1.1"},
        {"1.0.0.01", "1.0.0.1"},
        {"1.0-RC.1-a+Build.7", "1.0.0-rc.1-a"},
        {"1.2.3.4.5", ""},
        {"1.", ""},
        {"1..2", ""},
        {"v1.0.0", ""},
        {"1.0.0-", ""},
        {"1.0.0-a/b", ""},
        {"1.0.0+", ""},
        {"2147483648.0.0", ""},
        {"", ""},
    };
    assert_examples(describe_version, examples);
}

static void describe_layout(struct slice path, struct buffer *out)
{
    struct layout_match match;

    if (layout_recognise(path, SLICE(""), &match) && match.ecosystem == ECOSYSTEM_NUGET)
        buffer_format(out, "%s %s%s", match.name, match.version, match.is_doubtful ? "?" : "");
}

TEST(a_package_is_recognised_in_the_layouts_of_v3_and_v2)
{
    static const struct example examples[] = {
        {"/x/flat2/a.b/1.0.0-rc.1/a.b.1.0.0-rc.1.nupkg", "a.b 1.0.0-rc.1"},
        {"/a.2/1.0.0/A.2.1.0.0.NUPKG", "a.2 1.0.0"},
        {"/a/1.0.0/a.9.9.9.nupkg", "a 1.0.0"},
        {"/a/1.0.0/any.nupkg", "a 1.0.0?"},
        {"/feed/A.2/A.2.1.0.0.nupkg", "a.2 1.0.0"},
        {"/packages/My-Lib.1.2.3.4-rc.1.2.3.nupkg", "my-lib 1.2.3.4-rc.1.2.3"},
        {"/packages/templates.8.0.8.0.401.nupkg", "templates.8.0 8.0.401"},
        {"/packages/a.1.0.nupkg", "a 1.0.0?"},
        {"/api/v2/package/A/1.0", "a 1.0.0"},
        {"/api/v2/package/A", "a ?"},
        {"/api/nuget/feed/Download/A/1.0.0", "a 1.0.0"},
        {"/nuget/feed/package/A/1.0.0", "a 1.0.0"},
        {"/repository/nuget-proxy/A/1.0.0", "a 1.0.0?"},
        {"/nuget/Packages(Id=%27A%27,Version='1.0.0')/Download", "a 1.0.0"},
    };
    assert_examples(describe_layout, examples);
}

TEST(an_ordinary_site_is_not_taken_for_a_feed)
{
    static const struct example examples[] = {
        {"/packages/Newtonsoft.Json/13.0.1", ""},
        {"/package/react/18.0.0", ""},
        {"/download/tool/1.0.0", ""},
        {"/api/v2/package/17/2", ""},
        {"/NuGet/Home/tree/6.0.0", ""},
        {"/a/1.0.0/a.nuspec", ""},
        {"/docs/example.nupkg", ""},
        {"/reports/Download", ""},
        {"/updates/App-1.2.3-full.nupkg", "app-1 2.3.0-full?"},
    };
    assert_examples(describe_layout, examples);
}

static void describe_lock(struct slice text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(MIB);
    struct lockfile_pin pin = {0};
    struct error error;

    if (lockfile_parse("packages.me.lock.json", text, &pins, &error) < 0) {
        buffer_add_text(out, error.text);
        return;
    }
    for (struct slice rest = buffer_slice(&pins); pin_list_next(&rest, &pin) > 0;)
        if (pin.kind == PIN_PACKAGE)
            buffer_format(out, "%.*s %.*s %.*s;", SLICE_ARGS(pin.name), SLICE_ARGS(pin.version),
                          SLICE_ARGS(slice_head(slice_trim(pin.checksums), 8)));
}

TEST(a_lockfile_pins_all_but_projects)
{
    static const struct example examples[] = {
        {LOCK(
             "\"net8.0\": {\"me\": {\"type\": \"Project\"}, \"A\": {\"type\": \"Direct\","
             "\"resolved\": \"1.0-RC\", \"contentHash\": \"" ZEROS_BASE64 "\"}},"
             "\"net8.0/win-x64\": {\"B\": {\"type\": \"CentralTransitive\", \"resolved\": \"2\"}}"),
         "A 1.0.0-rc nuget:00;B 2.0.0 ;"},
        {LOCK("\"net8.0\": {}"), ""},
        {"{\"version\": 3, \"apple\": {\"framework\": \"net10.0\", \"dependencies\":"
         "{\"A\": {\"resolved\": \"1.0.0\"}}}}",
         "A 1.0.0 ;"},
        {LOCK("\"net8.0\": {\n\"A\": {\"type\": \"Direct\"}}"),
         "packages.me.lock.json:3: 'A' has no version under 'resolved'"},
        {LOCK("\"net8.0\": {\n\"A\": {\"resolved\": \"1\", \"contentHash\": \"AAAA\"}}"),
         "packages.me.lock.json:3: 'nuget:AAAA' is not a whole hash of a known kind"},
        {LOCK("\"net8.0\": {\n\"A\": {\"resolved\": \"1\", \"contentHash\": 1}}"),
         "packages.me.lock.json:3: the 'contentHash' of 'A' is not a string"},
        {LOCK("\"net8.0\": []"), "packages.me.lock.json:1: 'net8.0' does not hold packages"},
        {"{\"version\": 9, \"dependencies\": {}}",
         "packages.me.lock.json:1: expected a 'version' of 1, 2 or 3"},
        {"{\"version\": 1}", "packages.me.lock.json:1: it lacks 'dependencies'"},
    };
    assert_examples(describe_lock, examples);
}

static bool admits(const char *target, const char *tool)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(MIB);
    char text[256];

    TEXT_FORMAT(text, LOCK("\"%s\": {}"), target);
    assert_ok(lockfile_parse("packages.lock.json", slice_of(text), &pins, &(struct error){0}));
    return slice_contains(buffer_slice(&pins), tool);
}

TEST(a_lockfile_admits_the_packs_of_its_targets)
{
    assert_true(admits("net8.0-windows7.0", "#tool Microsoft.WindowsDesktop.App.Ref 8.0.*"));
    assert_true(admits("net10.0", "#tool Microsoft.NETCore.App.Host.linux-x64 10.0.*"));
    assert_true(admits("net8.0/osx-arm64", "#tool Microsoft.NETCore.App.Runtime.osx-arm64 8.0.*"));
    assert_true(admits(".NETCoreApp,Version=v3.1", "#tool Microsoft.NETCore.App.Ref 3.1.*"));
    assert_true(admits(".NETStandard,Version=v2.1", "#tool NETStandard.Library.Ref 2.1.*"));
    assert_false(admits("net8.0", "osx"));
    assert_false(admits(".NETFramework,Version=v4.7.2", "#tool"));
    assert_false(admits("netstandard2.0", "#tool"));
}

static void describe_source(struct slice text, struct buffer *out)
{
    package_client_for(ECOSYSTEM_NUGET)->find_registry_url(text, out);
}

TEST(a_configured_feed_is_taken_only_in_place_of_the_public_one)
{
    static const struct example examples[] = {
        {SOURCES(PUBLIC), ""},
        {SOURCES(CORP PUBLIC), ""},
        {SOURCES("<add key='a>' value='https://a.example/R&amp;D/index.json'/>"),
         "https://a.example/R&D/index.json"},
        {SOURCES(PUBLIC "<clear />" CORP), "https://corp.example/index.json"},
        {SOURCES("<!-- " PUBLIC " -->" CORP), "https://corp.example/index.json"},
        {SOURCES(PUBLIC CORP) "<disabledPackageSources><add key=\"NuGet.org\" value=\"true\"/>",
         "https://corp.example/index.json"},
        {SOURCES("<add key=\"a\" value=\"/local\"/><add value=\"https://a.example/api/v2\"/>"), ""},
        {"<packageSources /><auditSources>" CORP "</auditSources>", ""},
    };
    assert_examples(describe_source, examples);
}
