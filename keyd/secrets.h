/* Secrets' values. Each change goes at once to the sandbox's proxyd, and as news to control. */
#pragma once

#include "keyd/keyd.h"

/* An empty value removes it. Fails if the sandbox's policy has no such secret. */
MUST_CHECK int secrets_put(struct keyd *keyd, const struct secret_key *key, struct slice value,
                           uint64_t expires_us);

/* Gives a sandbox the values that an earlier keyd had for it. */
void secrets_restore(struct keyd *keyd, const struct member *member);
/* Once every sandbox is known: erases an earlier keyd's values that none has got back. */
void secrets_drop_unclaimed(struct keyd *keyd);

/* Removes a sandbox's values, except those that `policy` still has. That is_permitted be NULL. */
void secrets_retain(struct keyd *keyd, struct handle handle, const struct policy *policy);
void secrets_expire(struct keyd *keyd);

/* For a peer whose channel is new. */
void secrets_send_all(struct keyd *keyd, struct peer *peer);
