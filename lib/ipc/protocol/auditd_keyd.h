/* Messages with which auditd has keyd sign a statement about the log. */
#pragma once

#include "lib/audit/log/statement.h"

#define AUDITD_KEYD_MESSAGES(MESSAGE)                                                              \
    MESSAGE(MESSAGE_SEAL, FROM_AUDITD, seal)                                                       \
    /* The answer. With a serial of 0 it only says that keyd is ready. */                          \
    MESSAGE(MESSAGE_SEALED, FROM_KEYD, seal)

struct seal_message {
    uint64_t serial;
    struct seal seal;
};
