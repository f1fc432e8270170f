#include "lib/package/client/lockfile.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define HEX "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define BASE64 "ABEiM0RVZneImaq7zN3u/wARIjNEVWZ3iJmqu8zd7v8="
#define MD5 "00112233445566778899aabbccddeeff"
#define SHA1 MD5 "00112233"
#define HASHED " sha256:" HEX
#define NOT_FROM_REGISTRY " does not come from a registry, so only network rules apply to it"
#define NEXT_FILE "\f"

/*
 * The input is files separated by NEXT_FILE, each with its name on the first line. The first is the
 * lockfile. In JSON, ' stands for ".
 */
static void describe_pins(struct slice input, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(MIB);
    CLEANUP(json_release) json_t *texts = json_object();
    struct error error;

    for (struct slice file, name; slice_next(&input, NEXT_FILE[0], &file);) {
        char text[4 * KIB];
        assert_true(slice_next(&file, '\n', &name) && TEXT_COPY(text, file));
        for (char *quote; text[0] == '{' && (quote = strchr(text, '\''));)
            *quote = '"';
        json_object_setn_new(texts, name.data, name.size, json_string(text));
    }

    const char *path = json_object_iter_key(json_object_iter(texts));
    if (lockfile_read_from(path, &(struct lockfile_source){.texts = texts}, &pins, &error) < 0)
        buffer_add_text(out, error.text);
    else
        buffer_add(out, buffer_slice(&pins));
}

TEST(requirements_give_pins_and_a_remark_for_each_other_line_that_installs)
{
    static const struct example examples[] = {
        {"r.txt\n# c\nA[x]==1.0 ; os_name == 'a' \\\r\n  --hash=sha256:" HEX
         "\n  # via b\nb == 2 # why\nc===3+cpu\t--hash sha256:" HEX "\nd (==4) -C 'a=--b --c'",
         "pypi\nA 1.0" HASHED "\nb 2\nc 3+cpu" HASHED "\nd 4"},
        {"r.txt\n--pre -i https://u:secret@i.test/\n--no-binary=:all:",
         "pypi\n#remark r.txt:1: -i names a source, which must be a listed registry or an allowed "
         "host"},
        {"r.txt\n-e . ; os_name == 'a'\n./a-1-py3-none-any.whl",
         "pypi\n#remark r.txt:1: a local project is installed, and other lines must pin its "
         "dependencies\n#remark r.txt:2: a local project is installed, and other lines must pin "
         "its dependencies"},
        {"r.txt\nc @ https://x.test/c.zip\n-e git+https://u:secret@x.test/d#egg=d",
         "pypi\n#remark r.txt:1: c" NOT_FROM_REGISTRY
         "\n#remark r.txt:2: a package" NOT_FROM_REGISTRY},
        {"r.txt\nhttps://x.test/a-1-py3-none-any.whl#egg=a&sha256=" HEX "; os_name == 'a'\n"
         "b @ https://x.test/b-2-py3-none-any.whl ; os_name == 'a' --hash=sha256:" HEX,
         "pypi\na 1" HASHED "\nb 2" HASHED},
    };
    assert_examples(describe_pins, examples);
}

TEST(included_requirements_and_constraints_are_followed)
{
    static const struct example examples[] = {
        {"d/r.txt\n-r base/a.txt\nz==9" NEXT_FILE "d/base/a.txt\n--requirement=b.in\na==1" NEXT_FILE
         "d/base/b.in\n\xef\xbb\xbf"
         "b==2",
         "pypi\n#file d/base/a.txt\n#file d/base/b.in\nb 2\na 1\nz 9"},
        {"r.txt\nAl_pha>=1\n-c./c.txt" NEXT_FILE "c.txt\nal-pha==1.5\nother<2",
         "pypi\n#file c.txt\nal-pha 1.5"},
        {"r.txt\n--require-hashes -r 'a b.txt'" NEXT_FILE "a b.txt\na==1",
         "pypi\n#file a b.txt\na 1"},
        {"r.txt\n-c c.txt\na" NEXT_FILE "c.txt\na<2",
         "r.txt:2: 'a' is not pinned; write NAME==VERSION"},
        {"r.txt\n-c c.txt" NEXT_FILE "c.txt\n-r a.txt" NEXT_FILE "a.txt\n\na",
         "a.txt:2: 'a' is not pinned; write NAME==VERSION"},
        {"r.txt\n-c c.txt\na --hash=sha256:" HEX NEXT_FILE "c.txt\na==1",
         "r.txt:2: 'a' is not pinned; write NAME==VERSION"},
        {"r.txt\n\n-r gone.txt", "r.txt:2: the text of gone.txt is not in policy.files"},
        {"r.txt\n-r a.txt" NEXT_FILE "a.txt\n-r r.txt",
         "r.txt:1: files include each other in a circle, or more than 8 deep"},
        {"r.txt\n-r https://x.test/r.txt",
         "r.txt:1: only a local file can be included; download it beside this"},
    };
    assert_examples(describe_pins, examples);
}

#define PACKAGE_A "[[package]]\nname = 'A_b'\nversion = '1'\n"

TEST(pythons_other_lockfiles_give_pins_with_their_hashes)
{
    static const struct example examples[] = {
        {"uv.lock\n" PACKAGE_A "source = { registry = 'u' }\nwheels = [\n{ url = '#', hash = "
         "'sha256:" HEX "', size = 1 },\n]\n[package.metadata]\nx = [[1]]\n"
         "[[package]]\nname = 'me'\nsource = { virtual = '.' }\n",
         "pypi\nA_b 1" HASHED},
        {"uv.lock\n" PACKAGE_A "source = { url = 'https://x.test/main.zip' }",
         "pypi\n#remark uv.lock:1: A_b" NOT_FROM_REGISTRY},
        {"poetry.lock\n" PACKAGE_A "description = \"\"\"x\n\"y\"\"\"\"\n"
         "[[package]]\nname = 'g'\nversion = '1'\n[package.source]\ntype = 'git'\n"
         "[metadata.files]\n'a.B' = [{file = 'f', hash = 'sha256:" HEX "'}]",
         "pypi\nA_b 1" HASHED "\n#remark poetry.lock:6: g" NOT_FROM_REGISTRY},
        {"poetry.lock\n" PACKAGE_A "[metadata.hashes]\na-b = ['" HEX "', '" MD5 "']",
         "pypi\nA_b 1" HASHED " md5:" MD5},
        {"poetry.lock\n" PACKAGE_A "files = [{hash = 'sha256:" HEX "'}]\n"
         "[package.source]\ntype = 'legacy'\nurl = 'https://i.test/simple'",
         "pypi\nA_b 1" HASHED},
        {"pdm.lock\n" PACKAGE_A "[metadata.files]\n'A.b 1' = [{hash = 'sha256:" HEX "'}]\n"
         "'a-b 2' = [{hash = 'md5:" MD5 "'}]",
         "pypi\nA_b 1" HASHED},
        {"pylock.dev.toml\nlock-version = '1.0'\n[[packages]]\nname = 'a'\nversion = '1'\n"
         "[[packages.wheels]]\n[packages.wheels.hashes]\nblake2b = '00'\nsha256 = '" HEX "'\n"
         "[[packages]]\nname = 'b'\narchive = {url = 'https://x.test/b-2-py3-none-any.whl', "
         "hashes = {md5 = '" MD5 "'}}\n[[packages]]\nname = 'me'\ndirectory = {path = '.'}",
         "pypi\na 1" HASHED "\nb 2 md5:" MD5},
        {"Pipfile.lock\n{'_meta': {}, 'default': {'a': {'version': '==1', 'hashes': ['sha256:" HEX
         "']}, 'me': {'path': '.'}},\n'docs': {'g': {'file': 'git+https://x.test/g'}}}",
         "pypi\na 1" HASHED "\n#remark Pipfile.lock:2: g" NOT_FROM_REGISTRY},
    };
    assert_examples(describe_pins, examples);
}

#define INTEGRITY "sha256-" BASE64
#define PACKAGE_LOCK(entries) "package-lock.json\n{'lockfileVersion': 3, 'packages': {" entries "}}"

TEST(package_lock_pins_what_npm_downloads)
{
    static const struct example examples[] = {
        {PACKAGE_LOCK("'': {}, 'w': {}, 'node_modules/w': {'link': true}, "
                      "'node_modules/a/node_modules/@s/b': {'version': '1.0.0', 'integrity': "
                      "'" INTEGRITY "'}, 'node_modules/x': {'name': 'real', 'version': '2.0.0'}"),
         "npm\n@s/b 1.0.0" HASHED "\nreal 2.0.0"},
        {PACKAGE_LOCK(
             "'': {}, 'node_modules/mine': {'version': '1.0.0', 'inBundle': true}, "
             "'node_modules/mine/node_modules/too': {'version': '2.0.0', 'inBundle': true},"
             "'node_modules/a': {'version': '3.0.0'}, "
             "'node_modules/a/node_modules/its': {'version': '4.0.0', 'inBundle': true}"),
         "npm\nmine 1.0.0\ntoo 2.0.0\na 3.0.0"},
        {PACKAGE_LOCK("\n'node_modules/g': {'version': '1.0.0', 'resolved': 'git+ssh://x.test/g'}"),
         "npm\n#remark package-lock.json:2: g" NOT_FROM_REGISTRY},
        {"npm-shrinkwrap.json\n{'lockfileVersion': 1, 'dependencies': {"
         "'mine': {'version': '3.0.0', 'bundled': true}, 'x': {'version': 'npm:@s/a@1.0.0', "
         "'dependencies': {'b': {'version': '2.0.0'}, 'its': {'version': '4', 'bundled': true}}}}}",
         "npm\nmine 3.0.0\n@s/a 1.0.0\nb 2.0.0"},
    };
    assert_examples(describe_pins, examples);
}

TEST(pnpm_yarn_and_bun_pin_packages_and_not_workspaces)
{
    static const struct example examples[] = {
        {"pnpm-lock.yaml\nlockfileVersion: 5.4\npackages:\n  /@s/a/1.0.0_b@2.0.0:\n"
         "    resolution: {integrity: " INTEGRITY "}",
         "npm\n@s/a 1.0.0" HASHED},
        {"pnpm-lock.yaml\nlockfileVersion: '6.0'\npackages:\n  /a@1.0.0(b@2.0.0):\n"
         "    resolution: {integrity: " INTEGRITY "}\n  x@file:x:\n    resolution: {directory: x}",
         "npm\na 1.0.0" HASHED},
        {"pnpm-lock.yaml\nlockfileVersion: '9.0'\npackages:\n  g@git+https://x.test/g#ab:\n"
         "    resolution: {repo: 'https://x.test/g', commit: ab}\n    version: 1.0.0",
         "npm\n#remark pnpm-lock.yaml:3: g" NOT_FROM_REGISTRY},
        {"yarn.lock\n\"x@npm:@s/a@^1\", y@1:\n  version \"1.0.0\"\n"
         "  resolved \"https://r.test/@s/a/-/a-1.0.0.tgz#" SHA1 "\"\n  integrity " INTEGRITY "\n"
         "  dependencies:\n    version \"9\"\n\"l@file:../l\":\n  version \"1.0.0\"",
         "npm\n@s/a 1.0.0" HASHED " sha1:" SHA1},
        {"yarn.lock\n\"a@https://r.test/a/-/a-1.0.0.tgz\":\n  version \"1.0.0\"\n"
         "  resolved \"https://r.test/a/-/a-1.0.0.tgz#" SHA1 "\"",
         "npm\na 1.0.0 sha1:" SHA1},
        {"yarn.lock\na@^1, \"a@me/a\":\n  version \"1.0.0\"\n"
         "  resolved \"https://x.test/me/a/tar.gz/" SHA1 "\"",
         "npm\n#remark yarn.lock:1: a" NOT_FROM_REGISTRY},
        {"yarn.lock\n__metadata:\n  version: 8\n\n\"x@npm:@s/a@^1, y@npm:1\":\n  version: 1.0.0\n"
         "  resolution: \"@s/a@npm:1.0.0\"\n\n\"me@npm:*, me@workspace:me\":\n"
         "  version: 0.0.0-use.local\n  resolution: \"me@workspace:me\"\n\n"
         "? \"b@npm:2\"\n: version: 2.0.0\n  resolution: \"b@npm:2.0.0\"\n\n"
         "\"b@patch:b@npm%3A2#x\":\n  version: 2.0.0\n  resolution: \"b@patch:b@npm%3A2.0.0#x\"",
         "npm\n@s/a 1.0.0\nb 2.0.0"},
        {"bun.lock\n{'lockfileVersion': 1, 'packages': {\n"
         "'x': ['@s/a@1.0.0', '', {'bin': {},}, '" INTEGRITY "'],\n'w': ['w@workspace:w'],\n"
         "'x/in': ['in@1.0.0', '', {'bundled': true}, '" INTEGRITY "'],\n"
         "'g': ['g@github:me/g#ab', {}, 'me-g-ab'],\n}}",
         "npm\n@s/a 1.0.0" HASHED "\n#remark bun.lock:5: g" NOT_FROM_REGISTRY},
    };
    assert_examples(describe_pins, examples);
}

#define CONDA_URL "https://c.test/main/linux-64/lib-a-1.2-h0_1.conda"

TEST(cargo_go_gradle_pixi_and_conda_lock_give_pins)
{
    static const struct example examples[] = {
        {"Cargo.lock\nversion = 4\n[[package]]\nname = 'me'\nversion = '0.1.0'\n[[package]]\n"
         "name = 'a'\nversion = '1.0.0'\nsource = 'sparse+u'\nchecksum = '" HEX "'\n"
         "[[package]]\nname = 'g'\nversion = '1.0.0'\nsource = 'git+https://x.test/g'",
         "cargo\na 1.0.0" HASHED "\n#remark Cargo.lock:10: g" NOT_FROM_REGISTRY},
        {"Cargo.lock\n" PACKAGE_A "source = 'registry+u'\n[metadata]\n"
         "'checksum A_b 1 (registry+u)' = '" HEX "'",
         "cargo\nA_b 1" HASHED},
        {"go.sum\nx.test/a v1.0.0/go.mod h1:" BASE64 "\n", "go\nx.test/a v1.0.0/go.mod h1:" HEX},
        {"gradle.lockfile\n# made\norg.x:a:1.0=compile,test\r\norg.x:b:2.Final\nempty=other",
         "maven\norg.x:a 1.0\norg.x:b 2.Final"},
        {"pixi.lock\nversion: 6\npackages:\n- conda: " CONDA_URL "\n  sha256: " HEX "\n  md5: " MD5
         "\n- pypi: https://f.test/b.whl\n  name: b\n  version: 2.0\n  sha256: " HEX
         "\n- pypi: ./\n  name: me\n- conda: " CONDA_URL "\n  name: lib-a",
         "conda\nlib-a 1.2" HASHED "\npypi\nb 2.0" HASHED "\nconda\nlib-a 1.2\npypi"},
        {"pixi.lock\nversion: 5\npackages:\n- kind: conda\n  name: a\n  version: '1'\n"
         "  url: " CONDA_URL "\n  md5: " MD5,
         "conda\na 1 md5:" MD5},
        {"conda-lock.yml\nversion: 1\npackage:\n- {name: a, version: '1', manager: conda, url: "
         "'" CONDA_URL "', hash: {md5: " MD5 ", sha256: " HEX "}}\n"
         "- {name: g, version: '1', manager: pip, url: 'git+https://x.test/g', hash: {sha256: ab}}",
         "conda\na 1" HASHED "\npypi\n#remark conda-lock.yml:4: g" NOT_FROM_REGISTRY},
    };
    assert_examples(describe_pins, examples);
}

#define PYPROJECT(requires) NEXT_FILE "pyproject.toml\n[build-system]\nrequires = [" requires "]"
#define EMPTY_YARN_LOCK "yarn.lock\n# nothing" NEXT_FILE "package.json\n"

TEST(the_build_tools_that_a_project_names_are_listed)
{
    static const struct example examples[] = {
        {"uv.lock\npackage = []" PYPROJECT(
             "'setuptools >=61, <80 ; os_name == \"a\"', 'flit_core'"),
         "pypi\n#file pyproject.toml\n#tool setuptools >=61, <80\n#tool wheel \n#tool packaging "
         "\n#tool flit_core "},
        {"pixi.lock\nversion: 6\npackages:\n- {pypi: 'https://f.test/b', name: b, version: '2'}\n"
         "- conda: " CONDA_URL PYPROJECT("'flit_core'"),
         "conda\npypi\nb 2\nconda\nlib-a 1.2\npypi\n#file pyproject.toml\n#tool flit_core "},
        {"go.sum\nx.test/a v1.0.0 h1:" BASE64 NEXT_FILE "go.mod\nmodule me\ngo 1.22 // c",
         "go\nx.test/a v1.0.0 h1:" HEX "\n#file go.mod\n#tool golang.org/toolchain "
         "v0.0.1-go1.22.0.linux-amd64 || v0.0.1-go1.22.0.linux-arm64"},
        {EMPTY_YARN_LOCK "{'packageManager': 'pnpm@9.1.0+sha512.ab'}",
         "npm\n#file package.json\n#tool pnpm 9.1.0"},
        {EMPTY_YARN_LOCK "{'devEngines': {'packageManager': {'name': 'yarn', 'version': '^4'}}}",
         "npm\n#file package.json\n#tool yarn ^4\n#tool @yarnpkg/cli-dist ^4"},
        {EMPTY_YARN_LOCK "{'packageManager': 'yarn@https://x.test/yarn.js'}",
         "npm\n#file package.json\n#remark package.json:1: yarn" NOT_FROM_REGISTRY},
        {EMPTY_YARN_LOCK "{'packageManager': 'evil@1.0.0'}", "npm\n#file package.json"},
        {"uv.lock\npackage = []" PYPROJECT("'a latest'"),
         "pypi\n#file pyproject.toml\n#remark pyproject.toml:1: 'a' and 'latest' are not a build "
         "tool and its versions; build tools may be refused"},
    };
    assert_examples(describe_pins, examples);
}

TEST(a_lockfile_that_cannot_be_read_names_the_line)
{
    static const struct example examples[] = {
        {"r.txt\na==1 \\\n\nb>=2", "r.txt:3: 'b>=2' is not pinned; write NAME==VERSION"},
        {"r.txt\na==1.*", "r.txt:1: 'a==1.*' is not pinned; write NAME==VERSION"},
        {"r.txt\n--index x", "r.txt:1: '--index' is not an option of a requirements file"},
        {"r.txt\n# conda\n@EXPLICIT\n" CONDA_URL,
         "r.txt:2: this is a list of conda's; use a conda-lock.yml instead"},
        {"uv.lock\nversion = 1\n<<<<<<< HEAD",
         "uv.lock:2: this is not valid TOML: a key or a value is missing"},
        {"uv.lock\n[[package]]\nname = \"a",
         "uv.lock:2: this is not valid TOML: a string does not end"},
        {"pylock.toml\nlock-version = '2.0'\npackages = []",
         "pylock.toml:1: only 'lock-version' 1 is known"},
        {"Pipfile.lock\n{'_meta': {}, 'default': []}",
         "Pipfile.lock:1: 'default' is not a group of packages"},
        {"Cargo.lock\nversion = 4", "Cargo.lock:1: there is no [[package]] in it"},
        {"go.sum\n\nx.test/a v1.0.0", "go.sum:2: expected MODULE VERSION HASH"},
        {"gradle.lockfile\n\n=======", "gradle.lockfile:2: expected GROUP:ARTIFACT:VERSION"},
        {PACKAGE_LOCK("\n'node_modules/a': {}"),
         "package-lock.json:2: 'a' and '' are not a package's name and its version"},
        {"package-lock.json\n{'name': 'a'}",
         "package-lock.json:1: it lacks 'lockfileVersion' or 'packages'"},
        {"pnpm-lock.yaml\nlockfileVersion: '9.0'\npackages:\n  a@1.0.0:\n",
         "pnpm-lock.yaml:3: this package has no resolution"},
        {"yarn.lock\na@1:\n  version \"1.0.0\"\n=======",
         "yarn.lock:3: expected a package here, such as 'left-pad@^1.0.0:'"},
        {"yarn.lock\n \n", "yarn.lock:1: the lockfile is empty"},
        {"bun.lock\n{'lockfileVersion': 1, 'packages': {\n'a': 'a@1.0.0'}}",
         "bun.lock:2: expected a list that starts with \"NAME@VERSION\""},
        {"pixi.lock\nversion: 6\npackages:\n- cran: https://x.test/a",
         "pixi.lock:3: expected a package of conda or PyPI here, with its URL"},
    };
    assert_examples(describe_pins, examples);
}

TEST(a_hash_that_cannot_be_read_is_refused_and_not_dropped)
{
    static const struct example examples[] = {
        {"r.txt\na==1 --hash=sha256:00",
         "r.txt:1: 'sha256:00' is not a whole hash of a known kind"},
        {"r.txt\na==1 --has=sha256:" HEX,
         "r.txt:1: '--has' is not an option of a requirements file"},
        {"r.txt\na==1 --hash", "r.txt:1: --hash lacks its value"},
        {"r.txt\na==1\n  --hash=sha256:" HEX,
         "r.txt:2: this hash has no package; end the line before with \\"},
        {"uv.lock\n" PACKAGE_A "sdist = {hash = ['sha256:" HEX "']}",
         "uv.lock:1: a hash must be a string"},
        {"poetry.lock\n" PACKAGE_A "files = ['sha256:" HEX "']",
         "poetry.lock:1: expected a file as a table, such as {hash = \"sha256:HEX\"}"},
        {"poetry.lock\n" PACKAGE_A "[metadata.hashes]\na-b = '" HEX "'",
         "poetry.lock:1: its hashes in [metadata] must be a list"},
        {"pylock.toml\n[[packages]]\nname = 'a'\nversion = '1'\nsdist = {hashes = {blake2b = '0'}}",
         "pylock.toml:1: a file has no hash of a known kind, such as sha256"},
        {"Pipfile.lock\n{'_meta': {}, 'default': {\n'a': {'version': '==1', 'hashes': 'md5:00'}}}",
         "Pipfile.lock:2: 'hashes' must be a list"},
        {PACKAGE_LOCK("\n'node_modules/a': {'version': '1.0.0', 'integrity': ['" INTEGRITY "']}"),
         "package-lock.json:2: a hash must be a string"},
        {"pnpm-lock.yaml\nlockfileVersion: 9\npackages:\n  a@1.0.0: {resolution: {integrity: [a]}}",
         "pnpm-lock.yaml:3: a hash must be a string"},
        {"bun.lock\n{'lockfileVersion': 1, 'packages': {'a': ['a@1.0.0', '', {}, 'xha512-AA']}}",
         "bun.lock:1: 'xha512-AA' is not a whole hash of a known kind"},
        {"Cargo.lock\n" PACKAGE_A "source = 'sparse+u'\nchecksum = ['" HEX "']",
         "Cargo.lock:1: a hash must be a string"},
        {"conda-lock.yml\nversion: 1\npackage:\n- {manager: conda, url: '" CONDA_URL "', hash: ab}",
         "conda-lock.yml:3: expected hashes by their kind, such as {sha256: HEX}"},
    };
    assert_examples(describe_pins, examples);
}

TEST(an_unknown_lockfile_name_lists_the_usual_names)
{
    CLEANUP(buffer_free) struct buffer message = BUFFER_UP_TO(KIB);

    describe_pins(SLICE("bun.lockb\nx"), &message);
    assert_true(slice_starts_with(buffer_slice(&message),
                                  "bun.lockb is not named as a lockfile is: requirements.txt, "));
    assert_true(slice_contains(buffer_slice(&message), ", bun.lock, "));
    assert_true(slice_contains(buffer_slice(&message), " or "));
}

TEST(remarks_beyond_the_limit_are_counted)
{
    CLEANUP(buffer_free) struct buffer text = BUFFER_UP_TO(MIB), pins = text;
    struct error error;

    for (size_t i = 0; i < 25; i++)
        buffer_add_text(&text, "-e .\n");
    assert_ok(lockfile_parse("r.txt", buffer_slice(&text), &pins, &error));
    assert_true(slice_ends_with(buffer_slice(&pins), " 5 more lines like those above give no pin"));
}

TEST(a_missing_project_file_is_listed_and_a_pipe_is_never_read)
{
    CLEANUP(buffer_free) struct buffer pins = BUFFER_UP_TO(MIB);
    struct error error;
    char path[PATH_MAX];

    TEXT_FORMAT(path, "%s/r.txt", unit_directory_path());
    unit_write_file("r.txt", SLICE("a==1"));
    assert_ok(lockfile_read(path, &pins, &error));
    assert_true(slice_ends_with(buffer_slice(&pins), "/pyproject.toml"));

    unit_write_file("r.txt", SLICE("-r pipe"));
    assert_ok(mkfifoat(unit_directory(), "pipe", 0600));
    assert_int_equal(lockfile_read(path, &pins, &error), -EINVAL);
    assert_true(slice_ends_with(slice_of(error.text), "/pipe is not a regular file"));
}

TEST(pins_are_counted_once_for_each_version)
{
    assert_int_equal(pin_list_count(SLICE("pypi\nA_b 1\na-b 1" HASHED "\na-b 2\n#tool c \n"
                                          "#remark d 1\nconda\na-b 1")),
                     3);
}
