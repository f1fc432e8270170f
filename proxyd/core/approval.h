/*
 * Holding what a policy's `ask` covers until a person answers. control passes the question on, and
 * the time limit is kept here, so it holds whatever becomes of control or of the person. All who
 * want the same thing share one question, which stays open if they give up, so a client that
 * retries asks nothing new.
 */
#pragma once

#include "lib/http/head.h"
#include "proxyd/core/proxy.h"

struct approval_wait;

/* With REASON_NONE it may go ahead. With REASON_POLICY_CHANGED it is to be judged again. */
typedef void approval_handler(struct approval_wait *wait, enum reason refusal);

/* Embedded in whoever waits, who removes the link to stop. */
struct approval_wait {
    struct list link;
    approval_handler *handler;
};

/* `request` is NULL for a connection. The handler may be called before this returns. */
void approval_ask(struct sandbox *sandbox, const struct authority *target,
                  const struct decision *decision, const struct http_head *request,
                  struct approval_wait *wait);

/* Takes control's answers, and the news that there is a new control. */
void approvals_handle(struct proxy *proxy, const struct message *message);

/* After a change of policy, or once the sandbox's flows have ended. */
void approvals_judge_again(struct sandbox *sandbox);
