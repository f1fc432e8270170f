/* Which answers proxyd may give again by itself, and when it must stop. See proxyd/precedents.h. */
#pragma once

#include "pkgcache/request/request.h"

/* For an answer that brings a whole file. Adds the terms, if it sets a precedent. */
void precedents_offer(const struct request *request, struct package_answer_message *answer);

/* For any change to what a verdict rests on, other than time and the sandbox's policy. */
void precedents_void(struct pkgcache *cache);

void precedents_note_followed(struct pkgcache *cache, const struct followed_message *followed);
