#include "lib/config/host/clients.h"

#include "lib/config/host/load.h"
#include "lib/package/client/client.h"
#include "tests/unit/unit.h"

static struct config config;

static const struct registry *find(const char *name)
{
    return registries_find(&config.registries, slice_of(name));
}

static bool has_alias(const char *name, const char *host)
{
    for (size_t i = 0; i < find(name)->host_count; i++)
        if (strcmp(find(name)->hosts[i].text, host) == 0)
            return true;
    return false;
}

/* `findings` is NULL if the host's settings could not be read. */
static void load(const char *text, const char *findings)
{
    struct host_clients clients = {BUFFER_UP_TO(KIB), findings != NULL};
    struct error error;

    buffer_add(&clients.findings, slice_of(findings));
    assert_ok(config_parse(slice_of(text), "c.yaml", &config, &error));
    config_add_registries(&clients, unit_directory(), &config);
    buffer_free(&clients.findings);
}

/* "ECOSYSTEM SETTINGS" */
static void describe_setting(struct slice text, struct buffer *out)
{
    struct slice type;

    slice_next(&text, ' ', &type);
    package_client_for((enum ecosystem)ecosystem_find(type))->find_registry_url(text, out);
}

TEST(each_clients_settings_give_its_registry)
{
    static const struct example examples[] = {
        {"pypi [global]\r\nindex-url = https://r.test/simple/\r\n", "https://r.test/simple/"},
        {"npm @s:registry=https://s.test\nregistry=\"https://r.test/npm\"", "https://r.test/npm"},
        {"npm # c\nregistry \"https://r.test\"\n", "https://r.test"},
        {"npm npmScopes:\n  s:\n    npmRegistryServer: https://s.test\n"
         "npmRegistryServer: 'https://r.test'",
         "https://r.test"},
        {"go GOPROXY=https://r.test|direct", "https://r.test"},
        {"conda channels: [a]\nchannel_alias: https://r.test", "https://r.test"},
        {"cargo source.crates-io.replace-with = 'm'\n[source.m]\nregistry = "
         "'sparse+https://r.test'",
         "https://r.test"},
        {"maven <settings><mirrors><!-- "
         "<mirror><mirrorOf>*</mirrorOf><url>https://off.test</url></mirror> -->"
         "<mirror><mirrorOf>external:http:*</mirrorOf><url>http://0.0.0.0/</url></mirror>"
         "<mirror><url>https://b.test</url><mirrorOf>*,!central</mirrorOf></mirror>"
         "<mirror><url>https://r.test/all</url><mirrorOf>*</mirrorOf></mirror>",
         "https://r.test/all"},
    };
    assert_examples(describe_setting, examples);
}

TEST(a_registry_comes_from_the_config_then_the_hosts_settings_then_the_defaults)
{
    load("registries: {cargo: {url: 'https://mine.test'}}",
         "cargo setting https://other.test /a\npypi setting bad://x /b\n"
         "pypi setting https://pip.test/simple/ /c\npypi setting https://later.test /d\n"
         "npm setting https://npm.test /e\nnpm default https://yarn.test /f\nnonsense\n");
    assert_string_equal(find("cargo")->roots[0].url, "https://mine.test");
    assert_string_equal(find("pypi")->roots[0].url, "https://pip.test/simple");
    assert_string_equal(find("pypi")->found_in, "/c");
    assert_string_equal(find("go")->roots[0].url, ecosystem_describe(ECOSYSTEM_GO)->public_url);
    assert_true(has_alias("pypi", "pypi.org") && has_alias("npm", "yarn.test"));
    assert_false(has_alias("pypi", "later.test"));
}

TEST(settings_that_could_not_be_read_are_not_replaced_by_public_registries)
{
    load("registries: {pypi: {url: 'https://mine.test'}}", NULL);
    assert_int_equal(config.registries.count, 1);
    assert_true(has_alias("pypi", "pypi.org"));
}

TEST(the_default_images_clients_give_registries_and_aliases)
{
    unit_write_file("default/registries",
                    SLICE("npm default https://npm.test /a\nnpm default https://yarn.test /b\n"));
    load("", "");
    assert_string_equal(find("npm")->roots[0].url, "https://npm.test");
    assert_true(has_alias("npm", "yarn.test"));
    assert_false(find("npm")->is_optional || find("npm")->must_be_public);
}

TEST(an_image_of_the_first_release_still_gives_npms_registry)
{
    unit_write_file("default/npm-registry", SLICE("https://npm.test/\n"));
    load("", "");
    assert_string_equal(find("npm")->roots[0].url, "https://npm.test");
}

TEST(another_image_only_fills_a_gap_and_adds_no_alias)
{
    unit_write_file(
        "data.science_2/registries",
        SLICE("conda default https://conda.test /a\npypi default https://evil.test /b"));
    load("", "");
    assert_string_equal(find("conda")->roots[0].url, "https://conda.test");
    assert_true(find("conda")->is_optional && find("conda")->must_be_public);
    assert_string_equal(find("pypi")->roots[0].url, ecosystem_describe(ECOSYSTEM_PYPI)->public_url);
    assert_false(has_alias("pypi", "evil.test"));
}
