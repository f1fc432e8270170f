#include "lib/policy/describe/package_gaps.h"

#include "lib/config/host/clients.h"
#include "lib/policy/compile/compile.h"
#include "tests/unit/unit.h"

/* Gives the first error for the policy, or else its warnings. Only pypi and oci have registries. */
static void describe(struct slice text, struct buffer *out)
{
    static struct registries registries;
    CLEANUP(json_release)
    json_t *source = json_pack("{ss ss%}", "file", "p", "text", text.data, text.size),
           *warnings = json_array();
    CLEANUP(free_pointer) struct policy *policy = NULL;
    const struct registry_check check = {&registries, .expects_default_image = true};
    const json_t *warning;
    struct error error;
    size_t i;

    clients_add_findings(SLICE("pypi setting https://p.test\noci setting https://g.test"),
                         FOUND_ON_HOST, NULL, &registries);
    if (policy_compile(source, NULL, &policy, &error) < 0 ||
        packages_check_listed(policy, &check, &error) < 0 ||
        packages_check_named(policy, &check, &error) < 0) {
        buffer_add_text(out, error.text);
        return;
    }
    packages_warn_of_gaps(policy, &registries, warnings);
    json_array_foreach(warnings, i, warning)
        buffer_format(out, "%s%s", i > 0 ? "\n" : "", json_string_value(warning));
}

TEST(rules_for_an_ecosystem_with_no_registry_are_an_error_that_names_the_fix)
{
    static const struct example examples[] = {
        {"packages: {deny: conda:tzdata}",
         "the policy has rules for conda packages: no address is known for the registry 'conda'; "
         "add to the config: registries: {conda: {type: conda, url: \"https://mirror.example\"}}"},
        {"packages: maven",
         "no address is known for the registry 'maven'; add to the config: registries: {maven: "
         "{type: maven, url: \"https://mirror.example/maven2\"}}"},
        {"packages: {registries: [pypi, npm], deny: [pypi:a, apt:b]}", ""},
        {"packages: {install_scripts: {allow: conda:a}}", ""},
    };
    assert_examples(describe, examples);
}

#define RULES "\npackages: {deny: pypi:a}"

TEST(each_way_round_the_package_rules_gets_one_warning)
{
    static const struct example examples[] = {
        {"network: {egress: {allow: [a.test, 'b.test:123/udp'], deny: '*.c.test'}}" RULES, ""},
        {"network: {egress: {allow: {host: a.test, ports: [443, 8443], inspect: false}}}" RULES,
         "allow a.test:443,8443 (p:1) is passed through unread, so package rules do not apply to "
         "it"},
        {"network: {egress: {allow: {host: a.test, inspect: false}}}\npackages: pypi", ""},
        {"network: {egress: {allow: 11.0.0.0/8}}" RULES,
         "allow 11.0.0.0/8 (p:1) is never inspected, so package rules do not apply to its HTTPS"},
        {"network: {inspect: rules, egress: {allow: [a.test, 'GET b.test/x']}}" RULES,
         "allow a.test (p:1) is not inspected under 'inspect: rules', so package rules do not "
         "apply to it"},
        {"network: {inspect: all, egress: {allow: '*.a.test'}}" RULES,
         "allow *.a.test (p:1) covers hosts that could serve a package under a URL unlike a "
         "registry's"},
        {"packages: {registries: [pypi, oci], licenses: {allow: MIT}}",
         "packages of 'oci' state no licence, so 'licenses' leaves them alone"},
    };
    assert_examples(describe, examples);
}
