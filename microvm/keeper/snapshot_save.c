#include "microvm/keeper/snapshot_save.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "microvm/keeper/guest/agent_call.h"

enum {
    FILE_STATE,
    FILE_MEMORY,
    FILE_DISK,
    FILE_COUNT,
};

/* Assumes that all the memory is in use, because the real size is known only afterwards. */
static int check_space(const struct keeper *keeper, int file, struct error *error)
{
    const uint64_t size_max = keeper->spec.memory + space_used_by(keeper->guest.disk, "");
    const struct disk_space space =
        reservations_measure_unreserved(&keeper->disk_limit.reservations, file);

    return space_check_share(&space, "the snapshot", size_max, error);
}

/* Freezes the guest's processes, and drains the channel so that no frame is saved half sent. */
static int quiesce(struct keeper *keeper, struct error *error)
{
    struct agent_connection *agent = &keeper->agent;

    frame_add_number(&agent->output, FRAME_FREEZE, 0, true, 1);

    const int status = agent_call(keeper->guest.running.agent, &agent->checker, &agent->output,
                                  &agent->input, keeper->lifecycle.hang_ms, error);
    if (status < 0)
        keeper_abort_guest(keeper, status == -EBADMSG ? REASON_BAD_AGENT : REASON_GUEST_HANG, NULL);
    return status;
}

int snapshot_save(struct keeper *keeper, const int files[3], struct error *error)
{
    const struct lifecycle_event begin = {.kind = LIFECYCLE_ON_SNAPSHOT_BEGIN};
    const struct lifecycle_event end = {.kind = LIFECYCLE_ON_SNAPSHOT_END};
    struct launched_guest *guest = &keeper->guest;
    struct error resume_error;

    if (!guest->vmm->save)
        return FAIL(error, -EBUSY, "only a microVM can be saved");
    if (lifecycle_check_snapshot(&keeper->lifecycle, error) < 0)
        return -EBUSY;
    if (check_space(keeper, files[FILE_STATE], error) < 0)
        return -EDQUOT;
    /* A failure in any of these ends the guest. */
    if (keeper_handle_event(keeper, &begin, error) < 0 || quiesce(keeper, error) < 0 ||
        keeper_pause_vmm(keeper, error) < 0)
        return -EIO;

    int status = guest->vmm->save(&guest->running, files[FILE_STATE], files[FILE_MEMORY], error);
    if (status == 0 && (status = fd_copy(guest->disk, files[FILE_DISK])) < 0)
        error_format_cause(error, status, "cannot copy the disk");

    /* Resume before the fsync, to keep the pause short. A failed resume keeps the snapshot. */
    frame_add_number(&keeper->agent.output, FRAME_FREEZE, 0, false, 1);
    ignore_result(keeper_handle_event(keeper, &end, &resume_error));
    for (size_t i = 0; status == 0 && i < FILE_COUNT; i++)
        if (fsync(files[i]) < 0)
            status = FAIL_ERRNO(error, "cannot write the snapshot");
    return status;
}
