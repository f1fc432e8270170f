/*
 * Recognises a package file by the layout of its URL, on any host. Mirrors put a registry below
 * prefixes of their own, so a layout is matched from the end of the path.
 */
#pragma once

#include "lib/package/ecosystem.h"

enum {
    PACKAGE_PATH_MAX = 512 /* the length of a path below a registry's root */
};

struct layout_request {
    struct slice path;   /* decoded and normalised, with no slash at either end */
    struct slice accept; /* the Accept header */
};

struct layout_match {
    uint32_t ecosystem; /* enum ecosystem */
    /* An ordinary site could have such a URL too, so only a deny rule applies to it. */
    uint8_t is_doubtful;
    char name[PACKAGE_NAME_MAX];
    char version[PACKAGE_VERSION_MAX]; /* empty if the URL does not tell */
    /*
     * Set if the path does not show where the mirror's prefix ends. `name` is then the likeliest of
     * this name's tails, and a deny rule for any of the tails applies.
     */
    char longest_name[PACKAGE_NAME_MAX];
    char path[PACKAGE_PATH_MAX]; /* of the same file in a registry, relative to the root */
};

/*
 * `raw_path` is as a client sent it, without the query. It is first normalised in every way that
 * some server would: escapes, dot segments, repeated slashes, ";parameters" and letter case.
 */
bool layout_recognise(struct slice raw_path, struct slice accept, struct layout_match *match);
/*
 * Whether the path has a ".." and servers would disagree on which segment it removes. No one
 * reading of such a path is safe.
 */
bool layout_is_ambiguous(struct slice raw_path);
/* As layout_recognise(), for a whole URL and one ecosystem. */
bool layout_recognise_url(struct slice url, enum ecosystem ecosystem, struct layout_match *match);

/* Helpers for the ecosystems' layouts */

/* Takes the last segment off `path`. Returns an empty slice if none is left. */
struct slice layout_take_last(struct slice *path);

/* Splits NAME, `separator`, VERSION where a version first starts with a number and a dot. */
bool layout_split_version(struct slice text, char separator, struct slice *name,
                          struct slice *version);

/* Fills in the match. Returns false if a part is too long. `format` gives the match's `path`. */
bool layout_found(struct layout_match *match, struct slice name, struct slice version,
                  const char *format, ...) PRINTF_LIKE(4, 5);

/* Sets `longest_name` to as much of the end of `name` as fits. */
void layout_set_longest_name(struct layout_match *match, struct slice name);
