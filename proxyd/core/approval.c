#include "proxyd/core/approval.h"

#include "lib/base/text.h"

enum {
    QUESTIONS_EACH_SANDBOX = 16
};

struct question {
    struct list in_proxy, in_sandbox;
    struct sandbox *sandbox;
    struct approval_message message;
    struct digest subject;
    struct timer deadline;
    struct list waits;
    bool is_granted; /* once, while nobody waited; the next to ask has that */
};

static void tell_control(struct question *question, enum message_type type, enum reason refusal)
{
    question->message.refusal = refusal;
    channel_send(worker_channel(&question->sandbox->proxy->worker, ROLE_CONTROL, 0), type,
                 &question->message);
}

static void take_waits(struct question *question, struct list *waits)
{
    for (struct list *link; (link = list_pop(&question->waits));)
        list_append(waits, link);
}

static void resume(struct list *waits, enum reason refusal)
{
    for (struct list *link; (link = list_pop(waits));) {
        struct approval_wait *wait = CONTAINER_OF(link, struct approval_wait, link);
        wait->handler(wait, refusal);
    }
}

static void conclude(struct question *question, enum reason refusal)
{
    struct list waits = {0};

    take_waits(question, &waits);
    list_remove(&question->in_proxy);
    list_remove(&question->in_sandbox);
    timer_stop(&question->deadline);
    free(question);
    resume(&waits, refusal);
}

static void withdraw(struct question *question, enum reason why)
{
    tell_control(question, MESSAGE_APPROVAL_WITHDRAW, why);
    conclude(question, why);
}

static void on_deadline(void *question)
{
    withdraw(question, REASON_APPROVAL_TIMEOUT);
}

/* A tenant may answer only what it could have allowed itself. */
static bool needs_operator(const struct judge *judge, const struct authority *target,
                           const struct decision *decision)
{
    return decision->asks != 1U << LAYER_OWN || (decision->allows_private >> LAYER_OWN & 1) ||
           decision->place != PLACE_OUTSIDE ||
           (target->name.length == 0 &&
            guard_classify(judge->guard, &target->address) != ADDRESS_PUBLIC);
}

/* Returns what makes two questions one: all of a path, though a person sees only its start. */
static struct digest compose(const struct sandbox *sandbox, const struct authority *target,
                             const struct decision *decision, const struct http_head *request,
                             struct approval_message *message)
{
    struct digest parts[2] = {0};

    memset(message, 0, sizeof(*message));
    message->handle = sandbox->member.handle;
    message->needs_operator = needs_operator(&sandbox->member.judge, target, decision);
    TEXT_COPY(message->target, slice_of(authority_format(target, 0).text));
    text_copy_printable(message->rule, sizeof(message->rule), slice_of(decision->rule));
    if (request) {
        text_copy_printable(message->method, sizeof(message->method), request->method);
        text_copy_printable(message->path, sizeof(message->path), http_path(request));
        parts[0] = digest_of(request->target);
    }
    parts[1] = digest_of(SLICE_OF_OBJECT(*message));
    return digest_of(SLICE_OF_OBJECT(parts));
}

static struct question *pose(struct sandbox *sandbox, const struct approval_message *message,
                             const struct digest *subject)
{
    struct proxy *proxy = sandbox->proxy;
    struct question *question = malloc(sizeof(*question));

    if (!question)
        return NULL;
    *question = (struct question){.sandbox = sandbox, .message = *message, .subject = *subject};
    question->message.serial = ++proxy->question_serial;
    list_append(&proxy->questions, &question->in_proxy);
    list_append(&sandbox->questions, &question->in_sandbox);
    timer_init(&question->deadline, proxy->worker.loop, on_deadline, question);
    timer_start(&question->deadline, proxy->worker.settings->config.timeouts.approval_ms);
    tell_control(question, MESSAGE_APPROVAL_ASK, REASON_NONE);
    return question;
}

void approval_ask(struct sandbox *sandbox, const struct authority *target,
                  const struct decision *decision, const struct http_head *request,
                  struct approval_wait *wait)
{
    struct approval_message message;
    const struct digest subject = compose(sandbox, target, decision, request, &message);
    struct question *question = NULL;
    size_t count = 0;

    LIST_EACH(link, &sandbox->questions) {
        count++;
        if (digest_equal(&CONTAINER_OF(link, struct question, in_sandbox)->subject, &subject))
            question = CONTAINER_OF(link, struct question, in_sandbox);
    }
    if (!question && count < QUESTIONS_EACH_SANDBOX)
        question = pose(sandbox, &message, &subject);
    if (!question) {
        wait->handler(wait, count < QUESTIONS_EACH_SANDBOX ? REASON_BUSY : REASON_APPROVAL_LIMIT);
        return;
    }
    list_append(&question->waits, &wait->link);
    if (question->is_granted)
        conclude(question, REASON_NONE);
}

static void take_answer(struct question *question, uint32_t refusal)
{
    if (refusal == REASON_NONE && list_is_empty(&question->waits))
        question->is_granted = true;
    else
        conclude(question, refusal < REASON_COUNT ? refusal : REASON_APPROVAL_DENIED);
}

void approvals_handle(struct proxy *proxy, const struct message *message)
{
    LIST_EACH(link, &proxy->questions) {
        struct question *question = CONTAINER_OF(link, struct question, in_proxy);
        if (message->type == MESSAGE_OPENED && !question->is_granted) {
            tell_control(question, MESSAGE_APPROVAL_ASK, REASON_NONE);
        } else if (message->type == MESSAGE_APPROVAL_ANSWER &&
                   message->body.approval.serial == question->message.serial) {
            take_answer(question, message->body.approval.refusal);
            return;
        }
    }
}

/* Those who still need an answer join their question again. */
void approvals_judge_again(struct sandbox *sandbox)
{
    struct list waits = {0};

    LIST_EACH(link, &sandbox->questions)
        take_waits(CONTAINER_OF(link, struct question, in_sandbox), &waits);
    resume(&waits, REASON_POLICY_CHANGED);
    LIST_EACH(link, &sandbox->questions)
        if (list_is_empty(&CONTAINER_OF(link, struct question, in_sandbox)->waits))
            withdraw(CONTAINER_OF(link, struct question, in_sandbox), REASON_POLICY_CHANGED);
}
