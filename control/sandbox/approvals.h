/* The questions that proxyd has for a person, and the answers that last. */
#pragma once

#include "control/sandbox/sandbox.h"

enum approval_choice {
    APPROVAL_DENY,
    APPROVAL_ALLOW_ONCE,
    APPROVAL_ALLOW_FOR_SANDBOX,
    APPROVAL_CHOICE_COUNT,
};

struct pending_approval {
    struct list link;
    char id[sizeof("ap-4f1c9a7e02d3")];
    struct sandbox *sandbox;
    uint32_t proxyd;
    uint64_t asked_us, expires_us;
    struct approval_message question;
};

static inline struct pending_approval *approval_of(struct list *link)
{
    return CONTAINER_OF(link, struct pending_approval, link);
}

const char *approval_choice_name(enum approval_choice answer);

/* Takes every message whose sender is a proxyd. */
void approvals_handle(struct control *control, const struct peer *from,
                      const struct message *message);

/* Frees it. `who` is for the record. If this fails, nothing has been allowed. */
MUST_CHECK int approval_answer(struct pending_approval *approval, enum approval_choice answer,
                               const char *who, bool by_operator, struct error *error);

/* For a sandbox that is going. */
void approvals_withdraw(struct sandbox *sandbox);
/* What was allowed for a sandbox is asked about again. */
MUST_CHECK int approvals_revoke(struct sandbox *sandbox);

json_t *approval_describe(const struct pending_approval *approval);
json_t *approvals_describe_granted(const struct sandbox *sandbox);
