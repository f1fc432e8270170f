/* Builds a package's archive from a short text, and examines it. For unit tests and fuzzers. */
#pragma once

#include "pkgcache/index/contents.h"
#include "tests/unit/pkgcache/archives.h"

enum {
    EXAMPLE_MEMBERS_MAX = 8
};

/* Examples write JSON with single quotes, to need no escapes. The caller frees the result. */
static inline struct buffer with_double_quotes(struct slice text)
{
    struct buffer out = BUFFER_UP_TO(text.size);

    for (; text.size > 0; text = slice_skip(text, 1))
        buffer_add(&out, text.data[0] == '\'' ? SLICE("\"") : slice_head(text, 1));
    return out;
}

/* `members` is like "PATH=CONTENT|PATH=CONTENT". Writes "failed", or "[runs ]LICENCE". */
static inline void describe_contents(contents_function *examine, const char *format,
                                     struct slice members, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer text = with_double_quotes(members), file = {0};
    char paths[EXAMPLE_MEMBERS_MAX][128], license[LICENSE_TEXT_MAX];
    struct test_member list[EXAMPLE_MEMBERS_MAX + 1] = {0};
    struct package_contents contents = {.license = BUFFER_IN(license)};
    struct slice rest = buffer_slice(&text), member;

    for (size_t i = 0; i < EXAMPLE_MEMBERS_MAX && slice_next(&rest, '|', &member); i++) {
        slice_cut(member, '=', &member, &list[i].contents);
        TEXT_COPY(paths[i], member);
        list[i].name = paths[i][0] ? paths[i] : NULL;
    }
    build_archive(format, list, &file);
    if (examine(buffer_slice(&file), &contents) < 0)
        buffer_add_text(out, "failed");
    else
        buffer_format(out, "%s%.*s", contents.runs_code ? "runs " : "",
                      SLICE_ARGS(buffer_slice(&contents.license)));
}
