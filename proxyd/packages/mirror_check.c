#include "proxyd/packages/mirror_check.h"

#include "lib/base/text.h"
#include "proxyd/packages/download.h"

static void stop_waiting(struct mirror_check *check)
{
    table_remove(&check->service->mirror_checks, &check->entry);
    check->service = NULL;
}

int mirror_check_start(struct mirror_check *check, const struct flow_info *flow,
                       const struct authority *target, bool is_head)
{
    struct package_service *service = flow_proxy(flow)->packages;
    struct mirror_check_message *question = &check->question;

    question->serial = ++service->serial;
    question->flow = flow->id;
    question->handle = flow->sandbox->entry.handle;
    question->is_head = is_head;
    TEXT_COPY(question->host, slice_of(authority_format(target, target->port).text));

    int status =
        table_add(&service->mirror_checks, &check->entry, SLICE_OF_OBJECT(question->serial));
    if (status < 0)
        return status;
    check->service = service;
    if ((status = channel_post(service->pkgcache, MESSAGE_MIRROR_CHECK, question)) < 0)
        stop_waiting(check);
    return status;
}

void mirror_check_cancel(struct mirror_check *check)
{
    if (!check->service)
        return;
    channel_send(check->service->pkgcache, MESSAGE_PACKAGE_CANCEL, &check->question.serial);
    stop_waiting(check);
}

static void finish(struct table_entry *entry, const struct mirror_verdict_message *verdict)
{
    struct mirror_check *check = CONTAINER_OF(entry, struct mirror_check, entry);

    check->verdict = *verdict;
    stop_waiting(check);
    check->done(check->owner);
}

void mirror_checks_handle_message(struct table *checks, const struct message *message)
{
    if (message->type == MESSAGE_MIRROR_VERDICT) {
        struct table_entry *entry =
            table_find(checks, SLICE_OF_OBJECT(message->body.mirror_verdict.serial));
        if (entry)
            finish(entry, &message->body.mirror_verdict);
    }
    while (message->type == MESSAGE_CLOSED && checks->count > 0)
        finish(table_oldest(checks), &(struct mirror_verdict_message){.reason = REASON_BUSY});
}
