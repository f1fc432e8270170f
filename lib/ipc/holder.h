/*
 * How secrets outlast keyd and the gateway, and still never touch a disk.
 *
 * keyd keeps a copy of them in a memfd, which the supervisor gives it. While that is not empty, a
 * small process of its own, postern-secret-holder, keeps it open too. The holder outlives the
 * gateway, and passes the memfd to the next supervisor, which connects to its socket. It ends when
 * the memfd is empty or its socket has been deleted.
 *
 * A later release meets the holder and the memfd of an earlier one. It is started as:
 *
 *     postern-secret-holder UID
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
