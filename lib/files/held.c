#include "lib/files/held.h"

#include "lib/base/text.h"
#include "lib/files/git_path.h"
#include "lib/files/path.h"

/* Each name is held together with everything below it. A leading '*' matches any prefix. */
static const struct {
    const char *reason, *names;
} groups[] = {
    {"git runs it as a hook",
     ".husky .huskyrc .githooks .git-hooks .pre-commit-config.yaml .pre-commit-config.yml "
     "lefthook.yml lefthook.yaml lefthook.toml lefthook.json .lefthook.yml .lefthook.yaml "
     "lefthook-local.yml .lefthook-local.yml .lefthook .lefthook-local .overcommit.yml"},
    {"git reads it as config", ".gitconfig .lfsconfig .config/git"},
    {"Mercurial or Jujutsu reads it as config", ".hg/hgrc .hgrc .jj/repo/config.toml"},
    {"a shell runs it",
     ".envrc .envrc.local .direnv .autoenv.zsh .rvmrc mise.toml .mise.toml mise.local.toml "
     ".mise.local.toml .mise .config/mise .config/mise.toml .profile .bashrc .bash_profile "
     ".bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile .zlogin .zlogout "
     ".config/fish .config/autostart .config/systemd .ssh .tmux.conf"},
    {"an editor runs it",
     ".vscode *.code-workspace .devcontainer .devcontainer.json .idea .zed .helix "
     "*.sublime-project .vimrc .lvimrc .exrc .nvimrc .nvim.lua .lazy.lua .vim .config/nvim "
     ".dir-locals.el .dir-locals-2.el .emacs .emacs.d .gdbinit .lldbinit"},
    {"a coding agent runs it",
     ".claude .claude.json .mcp.json .codex .gemini .cursor .windsurf .continue .roo .kiro "
     ".amazonq .opencode opencode.json opencode.jsonc .aider.conf.yml .clinerules/hooks "
     ".github/hooks"},
};

/* A symlink also matches if it takes the place of one of the name's parent directories. */
static bool starts_with_name(struct slice rest, struct slice name, bool is_link)
{
    struct slice expected, actual;

    while (slice_next(&name, '/', &expected)) {
        if (!slice_next(&rest, '/', &actual))
            return is_link;
        if (slice_strip_prefix(&expected, "*"))
            actual = slice_skip(actual, actual.size - MIN(actual.size, expected.size));
        if (!slice_equal_nocase(actual, expected))
            return false;
    }
    return true;
}

static const char *reason_for_git_part(enum git_path_kind part)
{
    switch (part) {
    case GIT_HOOK:
        return "git runs it as a hook";
    case GIT_CONFIG:
        return "git reads it as config";
    case GIT_TOP:
    case GIT_OPERATION:
    case GIT_OTHER:
        return "it tells git what to read or run";
    default:
        return NULL;
    }
}

/* Every held name has a dot in its first component, so most components are skipped at once. */
static const char *reason_for_subpath(struct slice rest, struct slice first, bool is_link)
{
    if (!memchr(first.data, '.', first.size))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        for (struct slice names = slice_of(groups[i].names), name; slice_next(&names, ' ', &name);)
            if (starts_with_name(rest, name, is_link))
                return groups[i].reason;
    return NULL;
}

const char *held_file_reason(struct slice path, bool is_link)
{
    const enum git_path_kind part = git_path_classify(path);
    const char *reason = reason_for_git_part(part);
    struct slice inner;

    if (part != GIT_OUTSIDE)
        git_path_split(path, &path, &inner);
    for (struct slice rest = path, from = path, first; !reason && slice_next(&rest, '/', &first);
         from = rest)
        reason = reason_for_subpath(from, first, is_link);
    return reason;
}

bool held_file_in_bare_repository(struct slice path, struct slice *directory)
{
    const struct slice name = path_last(path), parent = path_parent(path);

    if (git_path_classify(path) != GIT_OUTSIDE)
        return false;
    if (slice_is(path_last(parent), "hooks") && !slice_ends_with(name, ".sample")) {
        *directory = path_parent(parent);
        return true;
    }
    *directory = parent;
    return slice_is(name, "config") || slice_is(name, "commondir") || slice_is(name, "hooks");
}
