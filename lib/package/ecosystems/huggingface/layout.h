/*
 * The paths of the Hugging Face Hub. A package is a repository, and its version is a commit. A
 * model is named OWNER/NAME, and the other kinds datasets/OWNER/NAME and spaces/OWNER/NAME.
 */
#pragma once

#include "lib/package/layout.h"

#define HUB_KIND_PREFIXES "datasets spaces"

enum hub_resource {
    HUB_FILE,       /* NAME/resolve/REVISION/FILE */
    HUB_INFO,       /* api/KIND/REPOSITORY[/revision/REVISION] */
    HUB_TREE,       /* api/KIND/REPOSITORY/tree/REVISION[/FOLDER] */
    HUB_PATHS_INFO, /* api/KIND/REPOSITORY/paths-info/REVISION */
    HUB_REFS,       /* api/KIND/REPOSITORY/refs */
    HUB_SEARCH,     /* api/KIND */
};

struct hub_path {
    enum hub_resource resource;
    struct package_name name;
    struct slice revision; /* a branch, a tag or a commit */
    struct slice file;     /* or the folder; may be empty */
};

bool hub_parse_path(struct slice path, struct hub_path *parsed);

/* Returns a name's kind as the API spells it, and takes its prefix off the name. */
const char *hub_take_kind(struct slice *name);
bool hub_is_commit(struct slice text);

/* Whether a path gives out a repository's files in any way, including those that are not served. */
bool hub_is_registry_path(struct slice path);
layout_function hub_recognise;
