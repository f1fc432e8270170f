/* git's config: reading it, and what of it may cross between the host and a guest. */
#pragma once

#include "cli/workspace/git/git.h"

struct git_setting {
    struct slice origin; /* such as "file:.git/config" */
    struct slice key, value;
};

/* Those that apply to a repository. */
MUST_CHECK int settings_read(const struct git_context *git, struct buffer *settings,
                             struct error *error);
/* Those of one file alone, which may be a guest's. */
MUST_CHECK int settings_read_file(const struct host_folder *folder, const char *file,
                                  struct buffer *settings, struct error *error);
bool settings_next(struct slice *rest, struct git_setting *setting);

/* Of the last setting whose key matches the pattern, or NULL data if there is none. */
struct slice settings_find(struct slice settings, const char *pattern);

/* Whether the key matches one of the space-separated patterns. */
bool setting_is_among(const struct git_setting *setting, const char *patterns);

/* As lines of a config file. */
void setting_write(const struct git_setting *setting, struct buffer *text);

/* Those that a guest's copy needs, less any credential in a URL. */
void settings_write_for_guest(struct slice settings, bool is_subfolder, struct buffer *text);

/* Whether losing it loses nothing, as with a name, an address or a branch's upstream. */
bool setting_is_routine(const struct git_setting *setting);
/* Whether it describes the guest's copy, and would be wrong for any other. */
bool setting_describes_copy(const struct git_setting *setting);
/* For a repository that a guest has made: a remote's ordinary URL, or a branch's upstream. */
bool setting_is_safe_for_host(const struct git_setting *setting);
