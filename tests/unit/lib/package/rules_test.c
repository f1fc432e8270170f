#include "lib/package/advisory.h"
#include "lib/package/client/lockfile.h"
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

#define HEX "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define BASE64 "ABEiM0RVZneImaq7zN3u/wARIjNEVWZ3iJmqu8zd7v8="

/* The first line is the file's name. */
static void describe_pins(struct slice text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(MIB);
    struct slice name = {0};
    struct error error;
    char path[64];

    slice_next(&text, '\n', &name);
    TEXT_COPY(path, name);
    if (lockfile_parse(path, text, &pins, &error) < 0)
        buffer_add_text(out, error.text);
    else
        buffer_add(out, buffer_slice(&pins));
}

TEST(each_lockfile_format_yields_its_registry_pins)
{
    static const struct example examples[] = {
        {"requirements.txt\n-i https://u:p@i.test/\n# c\nA[x]==1.0 ; os_name == 'a' \\\r\n"
         "  --hash=sha256:" HEX "\n  # via b\n-e .\nc @ https://x.test/c.whl\nb == 2 # why\n",
         "pypi\nA 1.0 sha256:" HEX "\nb 2"},
        {"uv.lock\n[[package]]\nname = 'a'\nversion = \"1\"\nsource = { registry = \"u\" }\nwheels "
         "= [\n"
         "{ url = \"#\", hash = \"sha256:" HEX "\", size = 1 },\n]\n[package.metadata]\nx = [[1]]\n"
         "[[package]]\nname = \"me\"\nsource = { virtual = \".\" }\n",
         "pypi\na 1 sha256:" HEX},
        {"poetry.lock\n[[package]]\nname = \"a\"\nversion = \"1\"\ndescription = "
         "\"\"\"x\n\"y\"\"\"\"\n"
         "[[package]]\nname = \"g\"\nversion = \"1\"\n[package.source]\ntype = \"git\"\n"
         "[metadata.files]\na = [{file = \"f\", hash = \"sha256:" HEX "\"}]",
         "pypi\na 1 sha256:" HEX},
        {"Cargo.lock\nversion = 4\n[[package]]\nname = \"me\"\nversion = \"0.1.0\"\n[[package]]\n"
         "name = \"a\"\nversion = \"1.0.0\"\nsource = \"sparse+u\"\nchecksum = \"" HEX "\"",
         "cargo\na 1.0.0 sha256:" HEX},
        {"go.sum\nx.test/a v1.0.0/go.mod h1:" BASE64 "\n", "go\nx.test/a v1.0.0/go.mod h1:" HEX},
        {"package-lock.json\n{\"lockfileVersion\": 3, \"packages\": {\"\": {}, \"w\": {}, "
         "\"node_modules/w\": {\"link\": true}, \"node_modules/a/node_modules/@s/b\": "
         "{\"version\": "
         "\"1.0.0\", \"integrity\": \"sha256-" BASE64
         "\"}, \"node_modules/x\": {\"name\": \"real\", "
         "\"version\": \"2.0.0\"}}}",
         "npm\n@s/b 1.0.0 sha256:" HEX "\nreal 2.0.0"},
        {"package-lock.json\n{\"lockfileVersion\": 1, \"dependencies\": {\"x\": {\"version\": "
         "\"npm:@s/a@1.0.0\", \"dependencies\": {\"b\": {\"version\": \"2.0.0\"}}}}}",
         "npm\n@s/a 1.0.0\nb 2.0.0"},
        {"pnpm-lock.yaml\nlockfileVersion: 5.4\npackages:\n  /@s/a/1.0.0_b@2.0.0:\n"
         "    resolution: {integrity: sha256-" BASE64 "}",
         "npm\n@s/a 1.0.0 sha256:" HEX},
        {"pnpm-lock.yaml\nlockfileVersion: '6.0'\npackages:\n  /a@1.0.0(b@2.0.0):\n"
         "    resolution: {integrity: sha256-" BASE64
         "}\n  x@file:x:\n    resolution: {type: directory}",
         "npm\na 1.0.0 sha256:" HEX},
        {"yarn.lock\n__metadata:\n  version: 8\n\n\"x@npm:@s/a@^1, y@npm:1\":\n  version: 1.0.0\n"
         "  dependencies:\n    version: 9\n\"me@workspace:.\":\n  version: 0.0.0-use.local\n",
         "npm\n@s/a 1.0.0"},
    };
    assert_examples(describe_pins, examples);
}

TEST(a_lockfile_that_cannot_be_read_names_the_line)
{
    static const struct example examples[] = {
        {"requirements.txt\na==1 \\\n\nb>=2",
         "requirements.txt:3: 'b>=2' is not pinned; write NAME==VERSION"},
        {"requirements.txt\na==1.*",
         "requirements.txt:1: 'a==1.*' is not pinned; write NAME==VERSION"},
        {"requirements.txt\na==1 --hash=sha256:00",
         "requirements.txt:1: 'sha256:00' is not a whole hash of a known kind"},
        {"uv.lock\nversion = 1\n<<<<<<< HEAD",
         "uv.lock:2: this is not valid TOML: a key or a value is missing"},
        {"uv.lock\n[[package]]\nname = \"a",
         "uv.lock:2: this is not valid TOML: a string does not end"},
        {"Cargo.lock\nversion = 4", "Cargo.lock:1: there is no [[package]] in it"},
        {"go.sum\n\nx.test/a v1.0.0", "go.sum:2: expected MODULE VERSION HASH"},
        {"package-lock.json\n{\"lockfileVersion\": 3, \"packages\": {\n\"node_modules/a\": {}}}",
         "package-lock.json:2: 'a' and '' are not a package's name and its version"},
        {"package-lock.json\n{\"name\": \"a\"}",
         "package-lock.json:1: it lacks 'lockfileVersion' or 'packages'"},
        {"pnpm-lock.yaml\nlockfileVersion: '9.0'\npackages:\n  a@1.0.0:\n",
         "pnpm-lock.yaml:3: this package has no resolution"},
        {"yarn.lock\na@1:\n  version \"1.0.0\"\n=======",
         "yarn.lock:3: expected a package here, such as 'left-pad@^1.0.0:'"},
        {"yarn.lock\n \n", "yarn.lock:1: the lockfile is empty"},
    };
    assert_examples(describe_pins, examples);
}

TEST(an_unknown_lockfile_name_lists_the_usual_names)
{
    static const struct example examples[] = {
        {"Gemfile\nx",
         "Gemfile is not named as a lockfile is: requirements.txt, uv.lock, poetry.lock, "
         "package-lock.json, pnpm-lock.yaml, yarn.lock, Cargo.lock or go.sum"},
    };
    assert_examples(describe_pins, examples);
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
