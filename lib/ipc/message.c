#include "lib/ipc/message.h"

#include "lib/base/file.h"

#define SUPERVISOR ROLE_BIT(ROLE_SUPERVISOR)
#define CONTROL ROLE_BIT(ROLE_CONTROL)
#define PROXYD ROLE_BIT(ROLE_PROXYD)
#define DNSD ROLE_BIT(ROLE_DNSD)
#define PKGCACHE ROLE_BIT(ROLE_PKGCACHE)
#define KEYD ROLE_BIT(ROLE_KEYD)
#define KEEPER ROLE_BIT(ROLE_KEEPER)
#define BODY(member) sizeof(((union message_body *)0)->member)
#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

static void terminate_identity(struct identity *identity)
{
    TERMINATE(identity->id);
    TERMINATE(identity->name);
    TERMINATE(identity->tenant);
}

static void terminate_link(union message_body *body)
{
    terminate_identity(&body->link.identity);
    TERMINATE(body->link.netns);
    TERMINATE(body->link.device);
}

static void terminate_outcome(union message_body *body)
{
    TERMINATE(body->outcome.error.text);
}

static void terminate_image(union message_body *body)
{
    TERMINATE(body->image.name);
}

static void terminate_sandbox(union message_body *body)
{
    terminate_identity(&body->sandbox.identity);
}

static void terminate_query(union message_body *body)
{
    TERMINATE(body->query.sandbox);
    TERMINATE(body->query.tenant);
    TERMINATE(body->query.host);
    TERMINATE(body->query.package);
    TERMINATE(body->query.digest);
    for (size_t i = 0; i < QUERY_LABELS_MAX; i++)
        TERMINATE(body->query.labels[i]);
}

static void terminate_log_state(union message_body *body)
{
    TERMINATE(body->log_state.checkpoint_line);
}

static void terminate_export_state(union message_body *body)
{
    for (size_t i = 0; i < EXPORTERS_MAX; i++)
        TERMINATE(body->export_state.all[i].failure);
}

static void terminate_approval(union message_body *body)
{
    TERMINATE(body->approval.target);
    TERMINATE(body->approval.method);
    TERMINATE(body->approval.path);
    TERMINATE(body->approval.rule);
}

static void terminate_resolve(union message_body *body)
{
    terminate_identity(&body->resolve.identity);
    TERMINATE(body->resolve.name);
}

static void terminate_ask(union message_body *body)
{
    TERMINATE(body->ask.authority);
    TERMINATE(body->ask.path);
    TERMINATE(body->ask.range);
}

static void terminate_answer(union message_body *body)
{
    TERMINATE(body->answer.content_type);
    TERMINATE(body->answer.last_modified);
    TERMINATE(body->answer.etag);
    TERMINATE(body->answer.purl);
    TERMINATE(body->answer.detail);
    TERMINATE(body->answer.terms.registry);
}

static void terminate_vm(union message_body *body)
{
    TERMINATE(body->vm.detail);
}

static void terminate_exec(union message_body *body)
{
    TERMINATE(body->exec.detail);
}

static void terminate_order_done(union message_body *body)
{
    TERMINATE(body->order_done.error.text);
    body->order_done.error.reason = REASON_NONE; /* it is not sent */
}

static void terminate_done(union message_body *body)
{
    TERMINATE(body->done.error.text);
}

static void terminate_leaf(union message_body *body)
{
    TERMINATE(body->leaf.name);
}

static void terminate_file(union message_body *body)
{
    TERMINATE(body->file.path);
}

static const struct {
    unsigned senders;
    size_t size;
    void (*terminate)(union message_body *body);
} types[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_VM_STATE] = {KEEPER, BODY(vm), terminate_vm},
    [MESSAGE_ORDER] = {CONTROL, BODY(serial), NULL},
    [MESSAGE_ORDER_DONE] = {KEEPER, offsetof(struct order_done_message, error.reason),
                            terminate_order_done},
    [MESSAGE_EXEC_ENDED] = {KEEPER, BODY(exec), terminate_exec},
    [MESSAGE_VM_LOAD] = {KEEPER, BODY(load), NULL},
    [MESSAGE_HELLO] = {SUPERVISOR, BODY(hello), NULL},
    [MESSAGE_SETTINGS] = {SUPERVISOR, 0, NULL},
    [MESSAGE_LIBRARY] = {SUPERVISOR, 0, NULL},
    [MESSAGE_PEER] = {SUPERVISOR, BODY(peer), NULL},
    [MESSAGE_PEER_LOST] = {~KEEPER, BODY(peer), NULL},
    [MESSAGE_STOP] = {SUPERVISOR, 0, NULL},
    [MESSAGE_HEARTBEAT] = {~KEEPER, 0, NULL},
    [MESSAGE_LINK_ENSURE] = {CONTROL, BODY(link), terminate_link},
    [MESSAGE_LINK_READY] = {SUPERVISOR, BODY(outcome), terminate_outcome},
    [MESSAGE_LINK_REMOVE] = {CONTROL, BODY(link), terminate_link},
    [MESSAGE_LINK_REMOVED] = {SUPERVISOR, BODY(outcome), terminate_outcome},
    [MESSAGE_LINK_LOST] = {SUPERVISOR, BODY(outcome), terminate_outcome},
    [MESSAGE_LINK_MEASURE] = {CONTROL, BODY(link), terminate_link},
    [MESSAGE_LINK_MEASURED] = {SUPERVISOR, BODY(outcome), terminate_outcome},
    [MESSAGE_RESCUE_START] = {CONTROL, BODY(link), terminate_link},
    [MESSAGE_LEDGER_SAVE] = {CONTROL, BODY(link), terminate_link},
    [MESSAGE_SWEEP] = {CONTROL, 0, NULL},
    [MESSAGE_SWEPT] = {SUPERVISOR, 0, NULL},
    [MESSAGE_IMAGE_BUILD] = {CONTROL, BODY(image), terminate_image},
    [MESSAGE_IMAGE_BUILT] = {SUPERVISOR, BODY(image), terminate_image},
    [MESSAGE_WORKER_STUCK] = {CONTROL, BODY(peer), NULL},
    [MESSAGE_IDLE] = {CONTROL, 0, NULL},
    [MESSAGE_SANDBOX] = {CONTROL, BODY(sandbox), terminate_sandbox},
    [MESSAGE_SANDBOX_GONE] = {CONTROL, BODY(sandbox), terminate_sandbox},
    [MESSAGE_ACKNOWLEDGE] = {PROXYD | DNSD | PKGCACHE | KEYD, BODY(sandbox), terminate_sandbox},
    [MESSAGE_ROSTER_END] = {CONTROL, 0, NULL},
    [MESSAGE_FLUSH] = {CONTROL, BODY(flush), NULL},
    [MESSAGE_LOG_STATE] = {ROLE_BIT(ROLE_AUDITD), BODY(log_state), terminate_log_state},
    [MESSAGE_VERIFY] = {CONTROL, 0, NULL},
    [MESSAGE_EXPORT_STATE] = {ROLE_BIT(ROLE_EXPORTER), BODY(export_state), terminate_export_state},
    [MESSAGE_SEAL] = {ROLE_BIT(ROLE_AUDITD), BODY(seal), NULL},
    [MESSAGE_SEALED] = {KEYD, BODY(seal), NULL},
    [MESSAGE_APPROVAL_ASK] = {PROXYD, BODY(approval), terminate_approval},
    [MESSAGE_APPROVAL_WITHDRAW] = {PROXYD, BODY(approval), terminate_approval},
    [MESSAGE_APPROVAL_ANSWER] = {CONTROL, BODY(approval), terminate_approval},
    [MESSAGE_QUERY] = {CONTROL, BODY(query), terminate_query},
    [MESSAGE_RESOLVE] = {PROXYD | PKGCACHE, BODY(resolve), terminate_resolve},
    [MESSAGE_RESOLVED] = {DNSD, BODY(resolve), terminate_resolve},
    [MESSAGE_PACKAGE_ASK] = {PROXYD, BODY(ask), terminate_ask},
    [MESSAGE_PACKAGE_CANCEL] = {PROXYD, BODY(serial), NULL},
    [MESSAGE_PACKAGE_ANSWER] = {PKGCACHE, BODY(answer), terminate_answer},
    [MESSAGE_PRECEDENTS_FOLLOWED] = {PROXYD, BODY(followed), NULL},
    [MESSAGE_PRECEDENTS_VOID] = {PKGCACHE, 0, NULL},
    [MESSAGE_CHORE] = {CONTROL, 0, NULL},
    [MESSAGE_ADVISORIES_ASK] = {PKGCACHE, BODY(serial), NULL},
    [MESSAGE_ADVISORIES] = {SUPERVISOR, BODY(serial), NULL},
    [MESSAGE_SECRET] = {CONTROL | KEYD, BODY(secret), NULL},
    [MESSAGE_ROTATE] = {CONTROL, BODY(rotation), NULL},
    [MESSAGE_DONE] = {KEYD, BODY(done), terminate_done},
    [MESSAGE_LEAF_ASK] = {PROXYD, BODY(leaf), terminate_leaf},
    [MESSAGE_LEAF] = {KEYD, BODY(leaf), terminate_leaf},
    [MESSAGE_CA_EXPIRY] = {KEYD, BODY(serial), NULL},
    [MESSAGE_LEAVES_VOID] = {KEYD, 0, NULL},
    [MESSAGE_FILE_ASK] = {KEYD, BODY(file), terminate_file},
    [MESSAGE_FILE] = {SUPERVISOR, BODY(file), terminate_file},
};

size_t message_body_size(enum message_type type)
{
    return types[type].size;
}

bool message_admit(struct message *message, size_t body_size, enum role sender)
{
    unsigned type = message->type;

    if (type >= MESSAGE_TYPE_COUNT || !(types[type].senders & ROLE_BIT(sender)) ||
        body_size != types[type].size)
        return false;
    if (types[type].terminate)
        types[type].terminate(&message->body);
    return true;
}

void message_release(struct message *message)
{
    if (message->type == MESSAGE_SECRET)
        explicit_bzero(&message->body.secret, sizeof(message->body.secret));
    for (size_t i = 0; i < ARRAY_SIZE(message->descriptors); i++)
        fd_close(&message->descriptors[i]);
}
