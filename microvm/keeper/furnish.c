#include "microvm/keeper/furnish.h"

#include "lib/tls/trust.h"
#include "microvm/agent/frame.h"

static const struct {
    const char *source, *path;
    bool extends; /* a file of the image's, whose last line may lack its end */
} files[] = {
    {TRUST_CA, TRUST_GUEST_SYSTEM_BUNDLE, true},
    /* So that it is still there after update-ca-certificates. */
    {TRUST_CA, "/usr/local/share/ca-certificates/postern.crt", false},
    {TRUST_BUNDLE, TRUST_GUEST_DIRECTORY "/" TRUST_BUNDLE, false},
    {TRUST_JAVA_STORE, TRUST_GUEST_DIRECTORY "/" TRUST_JAVA_STORE, false},
};

static void add_pieces(struct buffer *frames, const char *path, struct slice rest)
{
    CLEANUP(buffer_free) struct buffer payload = BUFFER_UP_TO(FRAME_PAYLOAD_MAX);

    for (; rest.size > 0; rest = slice_skip(rest, FRAME_DATA_MAX)) {
        buffer_clear(&payload);
        buffer_add_prefixed(&payload, slice_of(path), 4);
        buffer_add(&payload, slice_head(rest, FRAME_DATA_MAX));
        frame_add(frames, FRAME_APPEND, 0, buffer_slice(&payload));
        frames->failed |= payload.failed;
    }
}

int furnish_trust(int trust, uint32_t generation, struct buffer *frames, struct error *error)
{
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        CLEANUP(buffer_free) struct buffer contents = BUFFER_UP_TO(TRUST_FILE_MAX);
        buffer_add_text(&contents, files[i].extends ? "\n" : "");

        int status = trust_read(trust, generation, files[i].source, &contents);
        if (status < 0)
            return FAIL_CAUSE(error, status, "cannot read the CA's %s", files[i].source);
        add_pieces(frames, files[i].path, buffer_slice(&contents));
    }
    return frames->failed ? FAIL(error, -EFBIG, "the host's roots are too many for a guest") : 0;
}
