/* `postern cp`: copies files into or out of a sandbox. */

#include "cli/commands/commands.h"
#include "cli/workspace/copy_out.h"
#include "cli/workspace/work.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/ipc/message.h"

/*
 * Splits NAME:PATH and returns PATH, or NULL for a local path. As in scp, a colon after a slash is
 * part of a file name.
 */
static const char *split_remote(const char *operand, char name[SANDBOX_NAME_MAX + 1])
{
    const size_t length = strcspn(operand, ":/");

    if (operand[length] != ':' || length == 0 ||
        !text_copy(name, SANDBOX_NAME_MAX + 1, (struct slice){operand, length}))
        return NULL;
    return operand[length + 1] ? operand + length + 1 : ".";
}

static int copy_from(const struct remote_path *remote, const char *local, struct error *error)
{
    CLEANUP(work_release) struct tracked_work work = {0};
    CLEANUP(report_release) struct change_report report = report_new();
    int status = work_open(&work, remote->invocation, remote->sandbox, error);
    struct copy_out copy = {local, .policy_files = json_object_get(work.origin, "policy_files"),
                            .report = &report};

    if (status == 0)
        status = copy_out(remote, &copy, error);
    if (report.counts[REPORT_WITHHELD] == 0)
        return status == -ENOENT ? -EINVAL : status;
    report_print(&report, "cp");
    log_line("to copy a file that is withheld, add: --accept PATH");
    if (status == 0 && report_record(&report, remote, error) < 0)
        return -EIO;
    return status == 0 && copy.copied == 0 ? EXIT_DENIED : status;
}

int command_cp(struct invocation *invocation, struct error *error)
{
    char name[SANDBOX_NAME_MAX + 1];
    const char *from = split_remote(invocation->operands[0], name),
               *to = split_remote(invocation->operands[1], name);
    const struct remote_path remote = {invocation, name, from ? from : to,
                                       option_value(invocation, OPTION_USER)};
    struct transfer_size size;

    if (!from == !to)
        return FAIL(error, -EINVAL,
                    "one side must be NAME:PATH and the other on this host, like: postern cp "
                    "box:out.txt .");
    if (from)
        return copy_from(&remote, invocation->operands[1], error);

    int status = transfer_read_limits(invocation, &size, error);
    if (status == 0)
        status = transfer_measure_tree(invocation->operands[0], &size, error);
    return status < 0 ? status : transfer_in(invocation->operands[0], false, &remote, error);
}
