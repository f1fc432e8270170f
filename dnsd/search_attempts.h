/*
 * Tells a resolver's search-list attempts from real denials.
 *
 * A guest with a search list asks for "api.example.com.corp.example" on its way to
 * "api.example.com". Such a name is refused like any other that no rule allows, but it is no sign
 * of a missing rule. dnsd does not know the guest's list, so it goes by the sequence of queries: a
 * refusal is an attempt if the guest looks up the allowed name a moment before or after it. While
 * that is open, the denial is held back.
 *
 * For a pod dnsd does know the list. There the attempts on the way to a denied name are told apart
 * as well, so that only the name which the pod meant gets a denial.
 */
#pragma once

#include "dnsd/query_record.h"

/*
 * For a name that is refused. Returns true if it may be an attempt. It is then recorded as one, and
 * also as a denial if the name that it leads to does not follow.
 */
bool search_attempts_try_hold(struct query_subject query, enum reason reason);

/* Call it for each lookup that the policy allows. */
void search_attempts_note_lookup(struct dns_guest *guest, const struct hostname *name);

/* Records the denials that are still held. */
void search_attempts_flush(struct dns_guest *guest);
