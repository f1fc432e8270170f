/* Asks pkgcache for its verdict on a package that a guest fetches from an ordinary host. */
#pragma once

#include "proxyd/core/flow.h"

struct package_service;

/* Starts zeroed. */
struct mirror_check {
    struct table_entry entry;
    struct package_service *service; /* NULL unless pkgcache is being waited for */
    struct mirror_check_message question;
    struct mirror_verdict_message verdict;
    void (*done)(void *owner);
    void *owner;
};

/*
 * The caller has set `done`, `owner` and the question's `match`. If this succeeds, `done` is called
 * later, with `verdict` set.
 */
MUST_CHECK int mirror_check_start(struct mirror_check *check, const struct flow_info *flow,
                                  const struct authority *target, bool is_head);
void mirror_check_cancel(struct mirror_check *check);

/* Accepts every message from pkgcache. */
void mirror_checks_handle_message(struct table *checks, const struct message *message);
