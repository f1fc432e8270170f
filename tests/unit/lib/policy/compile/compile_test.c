#include "lib/policy/compile/compile.h"

#include "lib/policy/eval/decide.h"
#include "tests/unit/unit.h"

#define ALLOW "network:\n  egress:\n    allow:\n      - "

/* Writes the compiler's error, or which of a few targets the policy allows. */
static void describe(struct slice input, struct buffer *out)
{
    static const char *const targets[] = {"a.test:80", "a.test:443", "a.test:22", "x.a.test:443",
                                          "xn--bcher-kva.test:443"};
    static const struct address_filter address_filter;
    static const struct registries registries;
    CLEANUP(json_release)
    json_t *source = json_pack("{ss ss%}", "file", "p.yaml", "text", input.data, input.size);
    CLEANUP(free_pointer) struct policy *policy = NULL;
    struct authority target;
    struct error error;

    if (policy_compile(source, NULL, &policy, &error) < 0) {
        buffer_add_text(out, error.text);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        assert_ok(authority_parse(slice_of(targets[i]), &target));
        if (decide_connection(
                &(struct eval_context){{policy}, &address_filter, &registries, .udp = false},
                &target)
                .verdict == VERDICT_ALLOW)
            buffer_format(out, "%s ", targets[i]);
    }
}

TEST(common_spellings_of_a_rule_are_accepted)
{
    static const struct example examples[] = {
        {ALLOW "A.Test.", "a.test:80 a.test:443 "},
        {ALLOW "a.test: 22", "a.test:22 "},
        {ALLOW "https://a.test/", "a.test:443 "},
        {ALLOW "a.test:20-80", "a.test:80 a.test:22 "},
        {ALLOW "{host: a.test, ports: [22, 443]}", "a.test:443 a.test:22 "},
        {ALLOW "\"*.a.test\"", "x.a.test:443 "},
        {ALLOW "x*.a.test:*", "x.a.test:443 "},
        {ALLOW ".a.test:443", "a.test:443 x.a.test:443 "},
        {ALLOW "Bücher.test", "xn--bcher-kva.test:443 "},
        {"\xef\xbb\xbfnetwork:\r\n  egress:\r\n    allow: a.test:22\r\n", "a.test:22 "},
        {"{\"network\": {\"egress\": {\"allow\": [\"a.test:22\"]}}}", "a.test:22 "},
        {"# mine\n*.a.test\n\n a.test:22 # ssh\r\n", "a.test:22 x.a.test:443 "},
        {"network: {egress: {allow: [a.test], deny: \"*\"}}", "a.test:80 a.test:443 "},
        {"", ""},
    };
    assert_examples(describe, examples);
}

TEST(an_error_names_its_location_cause_and_fix)
{
    static const struct example examples[] = {
        {"netwrk: {}", "p.yaml:1:1: unknown key 'netwrk'; did you mean 'network'?"},
        {ALLOW "*.a.test",
         "p.yaml:4:9: YAML reads a bare * as an alias; write \"*.a.test\" in quotes"},
        {ALLOW "\"*.com\"", "p.yaml:4:9: a wildcard over com lets in anyone who registers a name "
                            "there; name a domain, or allow \"*\" if that is what you mean"},
        {ALLOW "\"*.co.uk\"", "p.yaml:4:9: a wildcard over co.uk lets in anyone who registers a "
                              "name there; name a domain, or allow \"*\" if that is what you mean"},
        {ALLOW "a.test:70000",
         "p.yaml:4:9: '70000' is not a port from 1 to 65535, or a range like 8000-8100"},
        {ALLOW "a.**.b.test", "p.yaml:4:9: 'a.**.b.test': one star stands for a label or a part of "
                              "one, and only a leading '*.' for any depth"},
        {ALLOW "10.1.*.*",
         "p.yaml:4:9: '10.1.*.*': write addresses as a range, such as 10.1.0.0/16"},
        {ALLOW "10.0.0.1/8", "p.yaml:4:9: '10.0.0.1/8' has bits set beyond its prefix; give the "
                             "range's first address, or the address alone"},
        {ALLOW "https://a.test/path",
         "p.yaml:4:9: 'https://a.test/path' has a path; write a.test for the whole host, or start "
         "with methods, or a star for all: '* https://a.test/path'"},
        {ALLOW "{host: a.test, privat: true}",
         "p.yaml:4:24: unknown key 'privat'; did you mean 'private'?"},
        {ALLOW "{host: \"*\", private: true}", "p.yaml:4:9: \"*\" means any public destination; "
                                               "allow private ones by name or by address range"},
        {"network:\n\tegress: {}", "p.yaml:2:1: YAML takes no tab here; indent with spaces"},
        {"network: {}\nnetwork: {}",
         "p.yaml:2:1: 'network' is already set on line 1; join the two"},
        {"allow: [a.test]",
         "p.yaml:1:1: unknown key 'allow' here; it belongs at network.egress.allow"},
        {"version: 2", "p.yaml:1:10: this Postern reads version 1, not '2'"},
        {"a.test\nb test", "p.yaml:2:1: 'b test' is not one host; give each rule by itself"},
    };
    assert_examples(describe, examples);
}
