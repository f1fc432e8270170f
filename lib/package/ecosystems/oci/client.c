/* images.lock, which has one reference with a digest on each line. No client has a lockfile. */
#include "lib/package/client/client.h"
#include "lib/package/ecosystems/oci/layout.h"

/* [HOST/]NAME[:TAG]@DIGEST. As for the clients, the digest decides and the tag is a comment. */
static int read_reference(struct lockfile_reader *reader, struct slice reference)
{
    struct slice name, digest;

    if (!slice_cut(reference, '@', &name, &digest) || !oci_is_digest(digest))
        return FAIL_LOCKFILE(reader, "'%.*s' is not like NAME@sha256:DIGEST",
                             SLICE_ARGS(slice_head(reference, 200)));
    name = package_name_without_host(name);
    slice_cut(name, ':', &name, NULL);
    return lockfile_add_pin(reader, name, digest);
}

static int read_images_lock(struct lockfile_reader *reader, struct slice text)
{
    for (struct slice line; slice_next(&text, '\n', &line); reader->line++) {
        slice_cut(line, '#', &line, NULL);
        if (slice_trim(line).size > 0 && read_reference(reader, slice_trim(line)) < 0)
            return -EINVAL;
    }
    return 0;
}

static const struct lockfile_format lockfiles[] = {
    {"*images.lock", read_images_lock, "images.lock"},
    {0},
};

const struct package_client oci_client = {.lockfiles = lockfiles};
