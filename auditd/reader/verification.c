#include "auditd/reader/verification.h"

#include "lib/audit/verify.h"
#include "lib/base/file.h"

struct verification {
    struct scan scan;
    struct verifier verifier;
};

static void release(struct scan *scan)
{
    struct verification *verification = CONTAINER_OF(scan, struct verification, scan);

    verifier_release(&verification->verifier);
    free(verification);
}

static int begin(struct verifier *verifier, const struct scans *scans, struct error *error)
{
    CLEANUP(buffer_free) struct buffer keys = BUFFER_UP_TO(64 * KIB);
    const int status = file_read(scans->trust, SEAL_PUBLIC_KEYS, &keys);

    verifier->directory = scans->directory;
    if (status < 0 || key_ring_read(&verifier->keys, buffer_slice(&keys), error) < 0)
        return FAIL(error, -EINVAL, "cannot read the public key in " SEAL_PUBLIC_KEYS);
    return verifier_start(verifier, error);
}

static int step(struct scan *scan, struct buffer *out)
{
    struct verifier *verifier = &CONTAINER_OF(scan, struct verification, scan)->verifier;
    struct error error;
    int status = verifier->hasher ? 0 : begin(verifier, scan->scans, &error);

    if (status == 0 && (status = verifier_step(verifier, &error)) > 0)
        return SCAN_GOES_ON;

    CLEANUP(json_release)
    json_t *result = status == 0 ? verifier_describe(verifier)
                                 : json_pack("{sb ss ss}", "verified", false, "kind", "unreadable",
                                             "fault", error.text);
    buffer_add_json_line(out, result);
    return SCAN_DONE;
}

void verification_start(struct scans *scans, int client)
{
    static const struct scan_calls calls = {step, release};
    struct verification *verification =
        scans_have_room(scans) ? calloc(1, sizeof(*verification)) : NULL;

    if (verification)
        scan_start(&verification->scan, scans, &calls, client, "", "application/json");
    else
        fd_close(&client);
}
