#include "control/vm/work_state.h"

#include <inttypes.h>

#include "control/base/body.h"

static uint64_t read_fingerprint(const json_t *text)
{
    uint64_t fingerprint = 0;

    ignore_result(slice_to_number(json_slice(text), 16, UINT64_MAX, &fingerprint));
    return fingerprint;
}

/* The fingerprint of several paths is the sum of their fingerprints, modulo 2^64. */
bool work_differs(const struct vm_work *work, uint64_t fingerprint)
{
    const char *path;
    json_t *pulled;

    json_object_foreach(work->paths, path, pulled)
        fingerprint -= read_fingerprint(pulled);
    return fingerprint != 0;
}

enum work_state work_get_state(const struct vm_work *work)
{
    if (!work_is_tracked(work))
        return WORK_NONE;
    if (work->has_fingerprint)
        return work_differs(work, work->fingerprint) ? WORK_WAITING : WORK_NONE;
    return work->is_unreadable ? WORK_WAITING : WORK_UNKNOWN;
}

const char *work_state_name(enum work_state state)
{
    static const char *const names[] = {"none", "unknown", "waiting"};
    return names[state];
}

void work_note_activity(struct vm_work *work)
{
    work->activity++;
    work->has_fingerprint = false;
}

void work_merge(struct vm_work *work, const json_t *members)
{
    if (!work->paths)
        work->paths = json_object();
    if (!work->origin)
        work->origin = json_object();
    json_object_update(work->paths, json_object_get(members, "paths"));
    json_object_update(work->origin, json_object_get(members, "origin"));
    if (body_get(members, "linger"))
        work->linger = json_is_true(body_get(members, "linger"));
}

json_t *work_serialize(const struct vm_work *work)
{
    if (!work->paths)
        return NULL;
    return json_pack("{sO sO so* so*}", "paths", work->paths, "origin", work->origin, "linger",
                     work->linger ? json_true() : NULL, "fingerprint",
                     work->has_fingerprint ? json_sprintf("%016" PRIx64, work->fingerprint) : NULL);
}

void work_deserialize(struct vm_work *work, const json_t *stored)
{
    const json_t *fingerprint = json_object_get(stored, "fingerprint");

    work->paths = json_incref(json_object_get(stored, "paths"));
    work->origin = json_incref(json_object_get(stored, "origin"));
    work->linger = json_is_true(json_object_get(stored, "linger"));
    work->has_fingerprint = fingerprint != NULL;
    work->fingerprint = read_fingerprint(fingerprint);
}

void work_release(struct vm_work *work)
{
    json_release(&work->paths);
    json_release(&work->origin);
}
