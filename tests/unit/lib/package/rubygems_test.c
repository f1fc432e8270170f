#include "lib/package/client/client.h"
#include "lib/package/ecosystems/rubygems/layout.h"
#include "lib/package/ecosystems/rubygems/version.h"
#include "lib/package/range.h"
#include "tests/unit/unit.h"

#define HASH_A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define HASH_B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define SOURCE "GEM\n  remote: https://gems.example/\n  specs:\n"

/* The answers in this test and the next are those of RubyGems 3.3 and 4.0. */
TEST(gem_versions_sort_as_in_ruby)
{
    /* In ascending order. The versions in one string are equal. */
    static const char *const ranks[] = {
        "0.a",
        "0",
        "0.0.1",
        "0.9",
        "1.A",
        "1.0.0.a 1.a 1.0.0.a.0",
        "1.a.0.1",
        "1.0.a1",
        "1.0.a.9",
        "1.0.a10",
        "1.0.b",
        "1.0-rc1 1.pre.rc.1",
        "1.0.0.pre",
        "1.0.0.pre.1",
        "1.0.rc1",
        "1 1.0.0",
        "1.0.0.1.a",
        "1.0.0.1",
        "1.2 01.2 1.02",
        "1.10",
        "99999999999999999999998",
        "99999999999999999999999",
    };

    for (size_t i = 0; i < ARRAY_SIZE(ranks); i++)
        for (size_t j = 0; j < ARRAY_SIZE(ranks); j++)
            for (struct slice left = slice_of(ranks[i]), a; slice_next_word(&left, &a);)
                for (struct slice right = slice_of(ranks[j]), b; slice_next_word(&right, &b);) {
                    const int order = rubygems_compare(a, b);
                    if ((order < 0) != (i < j) || (order > 0) != (i > j))
                        fail_msg("%s and %s give %d", unit_show(a), unit_show(b), order);
                }
}

static void describe_requirement(struct slice input, struct buffer *out)
{
    struct slice range = {0}, version = {0};

    slice_cut(input, '|', &range, &version);
    assert_ok(version_range_check(ECOSYSTEM_RUBYGEMS, range, &(struct error){0}));
    buffer_add_text(out, version_range_contains(ECOSYSTEM_RUBYGEMS, range, version) ? "in" : "out");
}

TEST(gem_requirements_match_as_in_ruby)
{
    static const struct example examples[] = {
        {"~> 1|1.9", "in"},
        {"~> 1|2.0", "out"},
        {"~> 1.2|1.9", "in"},
        {"~> 1.2|1.1", "out"},
        {"~> 1.2|2.0.a", "out"},
        {"~> 1.2.3|1.2.9", "in"},
        {"~> 1.2.3|1.3", "out"},
        {"~> 1.2.0.rc1|1.2.5", "in"},
        {"~> 1.2.0.rc1|1.3.0", "out"},
        {"~> 1.2.3.4|1.2.4", "out"},
        {"= 1.2|1.2.0", "in"},
        {"= 1.2|1.2.1", "out"},
        {"!= 1.2|1.2.0", "out"},
        {"< 2|2.a", "in"},
    };

    assert_examples(describe_requirement, examples);
}

static void describe_path(struct slice path, struct buffer *out)
{
    struct layout_match match;

    if (layout_recognise(path, SLICE(""), &match) && match.ecosystem == ECOSYSTEM_RUBYGEMS)
        buffer_format(out, "%s %s%s", match.name, match.version, match.is_doubtful ? "?" : "");
}

TEST(a_gem_is_recognised_on_any_mirror)
{
    static const struct example examples[] = {
        {"/gems/rake-13.0.6.gem", "rake 13.0.6"},
        {"/repository/ruby/gems/RedCloth-4.3.2.gem", "RedCloth 4.3.2"},
        {"/a//GEMS/./rake%2d13.0.6.GEM;x", "rake 13.0.6"},
        {"/gems/http-2-1.0.0.gem", "http-2 1.0.0"},
        {"/gems/rails-3-settings-0.1.gem", "rails-3-settings 0.1"},
        {"/gems/jquery-1.9-rails-2.0.gem", "jquery-1.9-rails 2.0"},
        {"/gems/log-4-java-1.0.gem", "log-4-java 1.0"},
        {"/gems/http_parser.rb-0.8.0.rc1-java.gem", "http_parser.rb 0.8.0.rc1"},
        {"/gems/nokogiri-1.16.0-x86_64-linux-gnu.gem", "nokogiri 1.16.0"},
        {"/gems/libv8-8.4-x86_64-darwin-19.gem", "libv8 8.4"},
        {"/gems/a-1-x86_64-darwin-19.gem", "a 1"},
        {"/gems/a-1.0-universal-java-1.8.gem", "a 1.0"},
        {"/gems/a-1.0-novel-system.gem", "a 1.0"},
        {"/releases/download/v1.0/tool-1.0.gem", "tool 1.0?"},
        {"/gems/rake", ""},
        {"/gems/ruby.gem", ""},
        {"/gems/ruby-2x.gem", ""},
        {"/gems/-1.0.gem", ""},
        {"/gems/rake-13.0.6.gem.html", ""},
    };

    assert_examples(describe_path, examples);
}

static void describe_lockfile(struct slice text, struct buffer *out)
{
    struct error error;

    if (lockfile_parse("Gemfile.lock", text, out, &error) < 0) {
        buffer_clear(out);
        buffer_add_text(out, error.text);
    }
}

TEST(a_gemfile_lock_gives_pins_tools_and_remarks)
{
    static const struct example examples[] = {
        {SOURCE
         "    a (1.0)\n      b (>= 1, < 3)\n    b (2.0-x86_64-linux)\n    b (2.0-java)\n\n"
         "PLATFORMS\n  ruby\n\nDEPENDENCIES\n  a (~> 1)!\n\nRUBY VERSION\n   ruby 3.1.2p20\n\n"
         "BUNDLED WITH\n   2.3.15\n",
         "rubygems\n#tool bundler 2.3.15\na 1.0\nb 2.0"},
        {SOURCE "    a (1)\n    a (1-java)\n    b (1)\nCHECKSUMS\n  a (1) sha256=" HASH_A
                "\n  a (1-java) sha256=" HASH_B "\n  b (1)\n  bundler (4.0.1) sha256=" HASH_A,
         "rubygems\na 1 sha256:" HASH_A " sha256:" HASH_B "\nb 1\nbundler 4.0.1 sha256:" HASH_A},
        {UTF8_BYTE_ORDER_MARK "GEM\r\n  specs:\r\n    a (1.0)\r\n\r\n", "rubygems\na 1.0"},
        {"GIT\n  remote: https://me:hunter2@git.example/a\n  specs:\n    a (1.0)\n\n"
         "PATH\n  remote: .\n  specs:\n    b (0.1)\n\nLATER\n  c (1)\n"
         "CHECKSUMS\n  a (1.0)\n  d (1) sha256=" HASH_A,
         "rubygems\n#remark Gemfile.lock:4: a does not come from a registry, so only network rules "
         "apply to it\n#remark Gemfile.lock:9: b comes from a directory, so no rule applies to it\n"
         "#remark Gemfile.lock:11: LATER is an unknown section, and gives no pins\n"
         "#remark Gemfile.lock:15: d has a hash, but is in no GEM section"},
    };

    assert_examples(describe_lockfile, examples);
}

TEST(a_broken_gemfile_lock_is_refused_with_its_line)
{
    static const struct example examples[] = {
        {SOURCE "    a (>= 1)\n",
         "Gemfile.lock:4: 'a (>= 1)' is not a gem and its version, like 'rake (13.0.6)'"},
        {SOURCE "    a (1) b\n", "Gemfile.lock:4: there is more text after the gem's version"},
        {SOURCE "   a (1)\n", "Gemfile.lock:4: a gem must be indented by four spaces"},
        {SOURCE "\ta (1)\n", "Gemfile.lock:4: Bundler takes no tab here; indent with spaces"},
        {SOURCE "<<<<<<< HEAD\n", "Gemfile.lock:4: this is not the title of a section, like GEM"},
        {SOURCE "    a (1)\nCHECKSUMS\n  a (1) sha256=abc\n",
         "Gemfile.lock:6: 'sha256=abc' is not a whole hash of a known kind"},
        {SOURCE "BUNDLED WITH\n   >= 0\n", "Gemfile.lock:5: this is not a version of Bundler"},
        {"    a (1)\n", "Gemfile.lock:1: this line is in no section"},
        {"Not Found\n", "Gemfile.lock:1: there is no GEM section in it"},
    };

    assert_examples(describe_lockfile, examples);
}

static void describe_settings(struct slice text, struct buffer *out)
{
    package_client_for(ECOSYSTEM_RUBYGEMS)->find_registry_url(text, out);
}

TEST(the_source_is_found_in_the_settings_of_gem_and_bundler)
{
    static const struct example examples[] = {
        {"---\n:backtrace: false\n:sources:\n- https://a.example/gems/\n- https://b.example/\n",
         "https://a.example/gems/"},
        {"---\nBUNDLE_JOBS: \"4\"\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://a.example\"\n",
         "https://a.example"},
        {"BUNDLE_MIRROR__ALL: https://a.example\n", "https://a.example"},
        {"BUNDLE_MIRROR__HTTPS://OTHER__EXAMPLE/: https://a.example\n", ""},
        {"gem: --no-document\n", ""},
        {"- [", ""},
    };

    assert_examples(describe_settings, examples);
}
