#include "lib/policy/eval/decide_package.h"

#include "lib/policy/compile/compile.h"
#include "tests/unit/unit.h"

#define NOW_US ((uint64_t)1800000000 * 1000000)
#define DAY_US ((uint64_t)86400 * 1000000)
#define HEX "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

static const char *const lockfiles[][2] = {
    {"r.txt", "torch==2.9.0\nlocal==1.0+cpu\nflit-core==3.1 --hash=sha256:" HEX},
    {"pyproject.toml", "build-system.requires = ['flit_core>=3,<4']"},
    {"go.sum", "x.test/a v1.0.0/go.mod h1:" HEX},
    {"go.mod", "module me\ntoolchain go1.23.4"},
};

/* `rules` is the inside of `packages`, and may go on with " extends " and the parent's. */
static int compile(struct slice rules, struct policy **policy, struct error *error)
{
    const char *mark = memmem(rules.data, rules.size, " extends ", strlen(" extends "));
    const struct slice own = slice_head(rules, mark ? (size_t)(mark - rules.data) : SIZE_MAX),
                       parent = slice_skip(rules, own.size + strlen(" extends "));
    CLEANUP(json_release)
    json_t *source =
        json_pack("{ss so s{so}}", "file", "p.yaml", "text",
                  json_sprintf("packages: {%.*s}\nextends: ./parent.yaml", SLICE_ARGS(own)),
                  "files", "parent.yaml", json_sprintf("packages: {%.*s}", SLICE_ARGS(parent)));

    for (size_t i = 0; i < ARRAY_SIZE(lockfiles); i++)
        json_object_set_new(json_object_get(source, "files"), lockfiles[i][0],
                            json_string(lockfiles[i][1]));
    return policy_compile(source, NULL, policy, error);
}

/* "ECOSYSTEM NAME VERSION", then any of young, script, unexamined, tampered and "=LICENCE". */
static struct package package_from(struct slice text)
{
    struct package package = {.published_us = NOW_US - 100 * DAY_US, .is_examined = true};
    struct slice word;

    slice_cut(text, '=', &text, &package.license);
    assert_true(slice_next_word(&text, &word) && slice_next_word(&text, &package.name) &&
                slice_next_word(&text, &package.version));
    package.ecosystem = (enum ecosystem)ecosystem_find(word);
    while (slice_next_word(&text, &word)) {
        if (slice_is(word, "young"))
            package.published_us = NOW_US - 2 * DAY_US;
        else if (slice_is(word, "script"))
            package.runs_code = true;
        else if (slice_is(word, "tampered"))
            package.checksums.kinds = CHECKSUM_BIT(SHA256);
        else if (slice_is(word, "unexamined"))
            package.is_examined = false;
        else
            fail();
    }
    return package;
}

/* "RULES | PACKAGE", or "RULES | PACKAGE | THE CEILING'S RULES" */
static void describe(struct slice input, struct buffer *out)
{
    CLEANUP(free_pointer) struct policy *policy = NULL, *ceiling = NULL;
    struct slice rules = {0}, asked = {0};
    struct package_decision decision;
    struct error error;

    slice_next(&input, '|', &rules);
    slice_next(&input, '|', &asked);
    if (compile(rules, &policy, &error) < 0 ||
        (input.size > 0 && compile(input, &ceiling, &error) < 0)) {
        buffer_add_text(out, error.text);
        return;
    }

    const struct package package = package_from(asked);
    decide_package(&(struct package_eval_context){{policy, ceiling}, .now_us = NOW_US}, &package,
                   &decision);
    buffer_add_text(
        out, decision.verdict == VERDICT_ALLOW ? "allow" : reason_describe(decision.reason)->code);
}

#define EXCEPT_ACME "min_age: {default: 3d, except: ['npm:@acme/*', 'pypi:a==2']}"
#define ALLOW_ESBUILD "install_scripts: {allow: ['npm:esbuild@<1']}"

TEST(min_age_excepts_only_the_listed_packages_and_only_from_the_age)
{
    static const struct example examples[] = {
        {EXCEPT_ACME " | npm @acme/a 1.0.0 young", "allow"},
        {EXCEPT_ACME " | npm @acme-x/a 1.0.0 young", "too_young"},
        {EXCEPT_ACME " | npm other 1.0.0", "allow"},
        {EXCEPT_ACME " | pypi A 2.0 young", "allow"},
        {EXCEPT_ACME " | pypi a 3 young", "too_young"},
        {EXCEPT_ACME ", deny: npm:@acme/a | npm @acme/a 1.0.0 young", "package_denied"},
        {EXCEPT_ACME ", only: npm:b | npm @acme/a 1.0.0", "package_not_listed"},
        {"min_age: {default: 3d} | npm a 1.0.0 young", "too_young"},
    };
    assert_examples(describe, examples);
}

TEST(licences_are_judged_by_the_lists_and_unknown_ones_are_refused_by_default)
{
    static const struct example examples[] = {
        {"licenses: {deny: AGPL-3.0-only} | npm a 1.0.0 =AGPL-3.0", "license_not_allowed"},
        {"licenses: {deny: AGPL-3.0-only} | npm a 1.0.0 =AGPL-3.0 OR MIT", "allow"},
        {"licenses: {deny: AGPL-3.0-only} | npm a 1.0.0", "license_unknown"},
        {"licenses: {deny: AGPL-3.0-only} | npm a 1.0.0 unexamined", "allow"},
        {"licenses: {deny: AGPL-3.0-only, unknown: allow} | npm a 1.0.0 =NOASSERTION", "allow"},
        {"licenses: {allow: [MIT, BSD-*]} | npm a 1.0.0 =MIT AND BSD-2-Clause", "allow"},
        {"licenses: {allow: [MIT]} | npm a 1.0.0 =MIT AND ISC", "license_not_allowed"},
        {"licenses: {allow: [MIT]} | npm a 1.0.0 unexamined =ISC", "license_not_allowed"},
        {"licenses: {allow: MIT, unknown: allow} | npm a 1.0.0 =LicenseRef-x",
         "license_not_allowed"},
        {"licenses: {allow: BSD-*, deny: BSD-4-Clause} | npm a 1.0.0 =BSD-4-Clause",
         "license_not_allowed"},
        {"licenses: {allow: MIT} | apt a 1", "allow"},
        {"licenses: {allow: MIT}, exceptions: {package: npm:a, until: 2099-01-01} | npm a 1.0.0",
         "allow"},
    };
    assert_examples(describe, examples);
}

TEST(install_scripts_refuses_code_unless_the_package_is_named)
{
    static const struct example examples[] = {
        {ALLOW_ESBUILD " | npm esbuild 0.20.0 script", "allow"},
        {ALLOW_ESBUILD " | npm esbuild 1.0.0 script", "install_script"},
        {ALLOW_ESBUILD " | pypi esbuild 0.20.0 script", "install_script"},
        {ALLOW_ESBUILD " | npm other 1.0.0", "allow"},
        {ALLOW_ESBUILD ", min_age: 3d | npm esbuild 0.20.0 young script", "too_young"},
        {"install_scripts: deny | npm a 1.0.0 script", "install_script"},
        {"install_scripts: {allow: []} | npm a 1.0.0 script", "install_script"},
        {"install_scripts: allow | npm a 1.0.0 script", "allow"},
    };
    assert_examples(describe, examples);
}

TEST(under_extends_the_lists_join_and_the_childs_values_win)
{
    static const struct example examples[] = {
        {"min_age: 7d extends " EXCEPT_ACME " | npm @acme/a 1.0.0 young", "allow"},
        {"min_age: 1d extends " EXCEPT_ACME " | npm a 1.0.0 young", "allow"},
        {"min_age: {except: npm:a} extends min_age: 3d | npm a 1.0.0 young", "allow"},
        {"min_age: {except: npm:a} extends min_age: 3d | npm b 1.0.0 young", "too_young"},
        {"licenses: {allow: ISC} extends licenses: {allow: MIT} | npm a 1.0.0 =MIT AND ISC",
         "allow"},
        {"licenses: {allow: ISC} extends licenses: {deny: ISC} | npm a 1.0.0 =ISC",
         "license_not_allowed"},
        {"licenses: {deny: ISC} extends licenses: {allow: MIT} | npm a 1.0.0 =Zlib",
         "license_not_allowed"},
        {"licenses: {unknown: deny} extends licenses: {unknown: allow} | npm a 1.0.0",
         "license_unknown"},
        {"deny: npm:b extends " ALLOW_ESBUILD " | npm a 1.0.0 script", "install_script"},
        {"install_scripts: {allow: npm:a} extends install_scripts: deny | npm a 1.0.0 script",
         "allow"},
        {"install_scripts: allow extends " ALLOW_ESBUILD " | npm a 1.0.0 script", "allow"},
        {ALLOW_ESBUILD " extends install_scripts: allow | npm a 1.0.0 script", "install_script"},
    };
    assert_examples(describe, examples);
}

TEST(a_policy_and_its_ceiling_never_widen_each_other)
{
    static const struct example examples[] = {
        {EXCEPT_ACME " | npm @acme/a 1.0.0 young | min_age: 3d", "too_young"},
        {"min_age: 3d | npm @acme/a 1.0.0 young | " EXCEPT_ACME, "too_young"},
        {EXCEPT_ACME " | npm @acme/a 1.0.0 young | " EXCEPT_ACME, "allow"},
        {"licenses: {allow: ISC} | npm a 1.0.0 =ISC | licenses: {allow: MIT}",
         "license_not_allowed"},
        {"licenses: {allow: ISC} | npm a 1.0.0 =MIT | licenses: {allow: MIT}",
         "license_not_allowed"},
        {"licenses: {unknown: allow} | npm a 1.0.0 | licenses: {deny: ISC}", "license_unknown"},
        {"install_scripts: allow | npm a 1.0.0 script | " ALLOW_ESBUILD, "install_script"},
        {"install_scripts: deny | npm esbuild 0.1.0 script | " ALLOW_ESBUILD, "install_script"},
        {"exceptions: {package: npm:a, until: 2099-01-01} | npm a 1.0.0 script | " ALLOW_ESBUILD,
         "install_script"},
    };
    assert_examples(describe, examples);
}

TEST(a_pin_covers_local_versions_and_build_tools_pass_under_the_other_rules)
{
    static const struct example examples[] = {
        {"lockfiles: r.txt | pypi torch 2.9.0+cpu", "allow"},
        {"lockfiles: r.txt | pypi torch 2.9.1", "not_in_lockfile"},
        {"lockfiles: r.txt | pypi local 1.0+gpu", "not_in_lockfile"},
        {"lockfiles: r.txt | pypi local 1.0", "not_in_lockfile"},
        {"lockfiles: r.txt | pypi flit-core 3.9", "allow"},
        {"lockfiles: r.txt | pypi flit-core 4.0", "not_in_lockfile"},
        {"lockfiles: r.txt | pypi flit-core 3.1 tampered", "hash_not_pinned"},
        {"lockfiles: r.txt, min_age: 3d | pypi flit-core 3.9 young", "too_young"},
        {"lockfiles: r.txt, deny: pypi:flit-core | pypi flit-core 3.9", "package_denied"},
        {"lockfiles: go.sum | go golang.org/toolchain v0.0.1-go1.23.4.linux-amd64", "allow"},
        {"lockfiles: go.sum | go golang.org/toolchain v0.0.1-go1.23.5.linux-amd64",
         "not_in_lockfile"},
        {"lockfiles: go.sum | go x.test/a v1.0.0", "not_in_lockfile"},
    };
    assert_examples(describe, examples);
}

TEST(a_mistake_in_these_keys_names_its_place_and_its_fix)
{
    static const struct example examples[] = {
        {"min_age: {except: npm:a}",
         "p.yaml:1:21: min_age needs its age, as in {default: 3d, except: [...]}"},
        {"min_age: {default: 3}", "p.yaml:1:31: '3' needs its unit, as in 3d or 3h"},
        {"licenses: [MIT]", "p.yaml:1:22: say which these are: {allow: [...]} or {deny: [...]}"},
        {"licenses: {allow: []}",
         "p.yaml:1:30: an empty list limits nothing; name some, or remove it"},
        {"licenses: {deny: AGPL}",
         "p.yaml:1:29: 'AGPL' is not an SPDX identifier, such as AGPL-3.0-only"},
        {"install_scripts: [npm:a]", "p.yaml:1:29: write the list as {allow: [...]}"},
        {"install_scripts: false",
         "p.yaml:1:29: 'false' is not supported here; the choices are: allow deny"},
    };
    assert_examples(describe, examples);
}

TEST(the_pins_that_the_first_release_stored_still_hold)
{
    CLEANUP(json_release)
    json_t *source =
        json_pack("{ss s{ss}}", "text", "packages: {lockfiles: yarn.lock, min_age: 1d}", "pins",
                  "yarn.lock", "npm\n@s/a 1.0.0 sha256:" HEX "\nb 2.0.0");
    CLEANUP(free_pointer) struct policy *policy = NULL;
    const struct package pinned = package_from(SLICE("npm b 2.0.0")),
                         tampered = package_from(SLICE("npm @s/a 1.0.0 tampered"));
    struct package_decision decision;

    assert_ok(policy_compile(source, NULL, &policy, &(struct error){0}));

    const struct package_eval_context context = {{policy}, .now_us = NOW_US};
    decide_package(&context, &pinned, &decision);
    assert_int_equal(decision.verdict, VERDICT_ALLOW);
    decide_package(&context, &tampered, &decision);
    assert_int_equal(decision.reason, REASON_HASH_NOT_PINNED);
}
