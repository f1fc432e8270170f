#include "control/vm/rescue.h"

#include <sys/socket.h>

#include "control/storage/images.h"
#include "lib/base/file.h"

#define RESCUE_MEMORY_MAX (512 * MIB)

enum {
    RESCUE_IDLE_MS = 30000,
    RESCUE_CPU_MILLIS = 1000,
    RESCUE_PIDS = 2 * EXECS_RUNNING_MAX,
};

static void fail_rescue(struct vm *vm, const char *cause)
{
    struct error error;

    error_format(&error, "the stopped sandbox's disk cannot be read: %s", cause);
    channel_close(&vm->rescue.keeper.channel);
    keeper_client_fail_requests(&vm->rescue.keeper, -EIO, error.text);
}

static void on_message(void *owner, struct message *message)
{
    struct vm *vm = owner;
    const struct vm_message *report = &message->body.vm;

    if (message->type == MESSAGE_KEEPER_REPLY) {
        vm->rescue.last_used_ms = clock_now_ms();
        keeper_client_handle_reply(&vm->rescue.keeper, &message->body.keeper_reply);
    } else if (message->type == MESSAGE_VM_STATE && report->state == VM_ENDED) {
        fail_rescue(vm,
                    report->detail[0] ? report->detail : reason_describe(report->reason)->meaning);
    } else if (message->type == MESSAGE_CLOSED) {
        fail_rescue(vm, "its keeper is gone");
    }
    control_run_reconciler(vm->set->process);
}

uint64_t rescue_idle_ms(const struct vm *vm)
{
    if (!rescue_is_running(vm))
        return UINT64_MAX;
    return list_is_empty(&vm->rescue.keeper.requests) ? clock_now_ms() - vm->rescue.last_used_ms
                                                      : 0;
}

size_t rescues_count_busy(const struct vm_set *set)
{
    size_t count = 0;

    LIST_EACH(link, &set->all)
        count += rescue_idle_ms(vm_of(link)) == 0;
    return count;
}

/* At the limit, ends one idle rescue. Returns whether another rescue may start. */
static bool make_room(struct vm_set *set)
{
    size_t running = 0;

    LIST_EACH(link, &set->all)
        running += rescue_is_running(vm_of(link));
    if (running < RESCUES_MAX)
        return true;
    LIST_EACH(link, &set->all) {
        struct vm *vm = vm_of(link);

        if (rescue_is_running(vm) && rescue_idle_ms(vm) > 0) {
            channel_close(&vm->rescue.keeper.channel);
            return true;
        }
    }
    return false;
}

/* A rescue has the sandbox's image, volumes and mounts, but boots from cold with small limits. */
static int describe_rescue(const struct vm *vm, struct keeper_launch_spec *out, struct error *error)
{
    const struct config *config = control_config(vm->set->process);
    CLEANUP(launch_spec_release) struct launch_spec spec = launch_spec_share(&vm->spec);

    if (spec.digest[0] && !images_locate(vm->set->process, spec.image, spec.digest,
                                         spec.image_directory, sizeof(spec.image_directory)))
        return FAIL(error, -EIO, "the sandbox's image, %s, is gone", spec.digest);
    spec.vmm = config->vm.vmm;
    spec.accel = config->vm.accel;
    spec.cpu_millis = RESCUE_CPU_MILLIS;
    spec.memory = MIN(spec.memory, RESCUE_MEMORY_MAX);
    spec.pids = RESCUE_PIDS;
    spec.snapshot_id[0] = '\0';
    spec.snapshot_format = spec.expires_us = spec.idle_pause_ms = spec.volume_growth_max = 0;
    spec.ephemeral = false;
    for (size_t i = 0; i < spec.volume_count; i++)
        spec.volumes[i].size = 0;
    launch_spec_for_keeper(&spec, vm->link->identity.name, out);
    out->is_rescue = true;
    return 0;
}

static int start_rescue(struct vm *vm, struct error *error)
{
    struct control_process *process = vm->set->process;
    struct keeper_launch_spec for_keeper;
    int ends[2];

    if (!make_room(vm->set))
        return FAIL(error, -EBUSY, "%d stopped sandboxes are being read already; try again",
                    RESCUES_MAX);
    if (describe_rescue(vm, &for_keeper, error) < 0)
        return -EIO;

    CLEANUP(fd_close) int sealed = file_seal("plan", SLICE_OF_OBJECT(for_keeper));

    if (sealed < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return FAIL_ERRNO(error, "cannot start to read the stopped sandbox");
    channel_send_with(control_supervisor(process), MESSAGE_RESCUE_START, vm->link,
                      (const int[]){sealed, ends[1]}, 2);
    fd_close(&ends[1]);
    channel_open(&vm->rescue.keeper.channel, process->worker.loop, ends[0], ROLE_KEEPER, on_message,
                 vm);
    vm->rescue.last_used_ms = clock_now_ms();
    return 0;
}

int rescue_send_request(struct vm *vm, json_t *body, const int *descriptors, size_t count,
                        struct keeper_client_request **request, struct error *error)
{
    const int status = vm_has_stopped(vm) && !rescue_is_running(vm) ? start_rescue(vm, error) : 0;

    if (status < 0) {
        json_decref(body);
        return status;
    }
    *request = keeper_client_send(vm_has_stopped(vm) ? &vm->rescue.keeper : &vm->keeper, body,
                                  descriptors, count);
    return *request ? 0 : FAIL(error, -ENOTCONN, "the sandbox's keeper cannot be reached");
}

void rescue_end_if_idle(struct vm *vm)
{
    if (rescue_is_running(vm) && rescue_idle_ms(vm) > RESCUE_IDLE_MS)
        channel_close(&vm->rescue.keeper.channel);
}
