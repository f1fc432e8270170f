#include "lib/files/held.h"

#include "lib/base/text.h"
#include "tests/unit/unit.h"

/* A trailing ">" marks the path as a symlink. */
static void describe(struct slice path, struct buffer *out)
{
    const bool is_link = slice_strip_suffix(&path, ">");
    const char *reason = held_file_reason(path, is_link);

    buffer_add_text(out, reason ? reason : "free");
}

TEST(names_are_held_at_any_depth_and_in_any_case)
{
    static const struct example examples[] = {
        {".envrc", "a shell runs it"},
        {"a/b/.ENVRC", "a shell runs it"},
        {"a.envrc", "free"},
        {".envrc.example", "free"},
        {".vscode/tasks.json", "an editor runs it"},
        {"team.code-workspace", "an editor runs it"},
        {".claude/settings.json", "a coding agent runs it"},
        {".github/hooks/a.json", "a coding agent runs it"},
        {".github/workflows/ci.yml", "free"},
        {".husky/pre-commit", "git runs it as a hook"},
        {".config/git/config", "git reads it as config"},
        {".config/other", "free"},
        {".config", "free"},
        {".config>", "git reads it as config"},
        {"Makefile", "free"},
    };
    assert_examples(describe, examples);
}

TEST(git_directory_is_held_except_for_history)
{
    static const struct example examples[] = {
        {".git/config", "git reads it as config"},
        {"a/.GIT/config", "git reads it as config"},
        {".git/modules/a/b/config", "git reads it as config"},
        {".git/hooks/pre-commit", "git runs it as a hook"},
        {".git/modules/a/hooks/pre-commit", "git runs it as a hook"},
        {".git", "it tells git what to read or run"},
        {".git/commondir", "it tells git what to read or run"},
        {".git/objects/info/alternates", "it tells git what to read or run"},
        {".git/rebase-merge/git-rebase-todo", "it tells git what to read or run"},
        {".git/hooks/pre-commit.sample", "free"},
        {".git/HEAD", "free"},
        {".git/index", "free"},
        {".git/refs/heads/config", "free"},
        {".git/objects/ab/cdef0123456789abcdef0123456789abcdef01", "free"},
        {".gitignore", "free"},
    };
    assert_examples(describe, examples);
}
