/* Makes the sockets from which proxyd connects for a sandbox that is attached in place. */
#pragma once

#include "lib/ipc/channel.h"
#include "supervisor/sandboxes/links.h"

/* Answers MESSAGE_SOCKETS_REQUEST. */
void socket_service_answer(const struct link_table *links, struct channel *proxyd,
                           const struct sockets_message *request);
