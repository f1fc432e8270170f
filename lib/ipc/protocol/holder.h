/*
 * How secrets survive a restart of keyd or of the gateway without touching a disk.
 *
 * keyd keeps a copy of the secrets in a memfd, which the supervisor gives it. While the memfd is
 * not empty, a small separate process, postern-secret-holder, keeps it open too. The holder
 * outlives the gateway, and passes the memfd to the next supervisor that connects to its socket.
 * The holder exits when the memfd is empty or its socket has been deleted.
 *
 * After an upgrade the new release uses the old release's holder and memfd, so this protocol must
 * not change. The holder's only argument is the uid to run as.
 */
#pragma once

#define HOLDER_SOCKET "secrets.sock" /* in the state directory */

enum holder_descriptor {
    HOLDER_FD_SECRETS = 3,
    HOLDER_FD_LISTENER,
    HOLDER_FD_SOCKET_FILE,
    HOLDER_FD_HOME,
    HOLDER_FD_COUNT,
};
