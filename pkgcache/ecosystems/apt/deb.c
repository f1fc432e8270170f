#include "pkgcache/ecosystems/apt/deb.h"

#define AR_MAGIC "!<arch>\n"

/* A walk's result once the answer is known. */
enum {
    HAS_SCRIPT = 1,
    HAS_NO_SCRIPT,
};

static int visit_control_file(void *context, struct slice name, struct archive_member *member)
{
    (void)context, (void)member;
    while (slice_strip_suffix(&name, "/") || slice_strip_suffix(&name, "/."))
        continue;
    slice_cut_last(name, '/', NULL, &name);
    return slice_is_among(name, "preinst postinst prerm postrm config") ? HAS_SCRIPT : 0;
}

/* dpkg reads the first control archive, and refuses a package with two. */
static int visit_part(void *context, struct slice name, struct archive_member *member)
{
    CLEANUP(buffer_free) struct buffer control = {0};

    if (!slice_starts_with(name, "control.tar"))
        return 0;
    if (contents_unpack(member, &control) < 0)
        return -EBADMSG;

    const int status = contents_walk(buffer_slice(&control), visit_control_file, context);
    return status == 0 ? HAS_NO_SCRIPT : status;
}

int apt_examine(struct slice file, struct package_contents *contents)
{
    const int status =
        slice_starts_with(file, AR_MAGIC) ? contents_walk(file, visit_part, NULL) : 0;

    contents->runs_code = status == HAS_SCRIPT;
    return status > 0 ? 0 : -EBADMSG;
}
