/* The audit key, which signs what auditd says of its log. */
#pragma once

#include "keyd/keyd.h"

/* Makes the key on first use, and publishes its public half beside any earlier ones. */
MUST_CHECK int audit_signer_open(struct keyd *keyd, struct error *error);

void audit_signer_handle(struct keyd *keyd, struct peer *auditd, struct message *message);
