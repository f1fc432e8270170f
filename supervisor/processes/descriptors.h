/* The descriptors that each worker is given, since it cannot open them for itself. */
#pragma once

#include "supervisor/supervisor.h"

/* All that it starts with. */
MUST_CHECK int supplies_send_hello(struct child *child);
void supplies_send_settings(struct child *child);

/* Each answers a request, with no descriptor if there is no such file. */
void supplies_send_secrets_file(struct child *keyd, const struct file_message *request);
void supplies_send_advisories(struct child *pkgcache, uint64_t feed);
