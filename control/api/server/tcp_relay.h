/*
 * listen.api. Each TCP connection, in TLS or not, is relayed to one end of a socket pair, and the
 * API is served on the other. So a stream can be handed to the reader or a keeper as any other is,
 * and can still be cut when its token is revoked.
 */
#pragma once

#include "control/api/handlers/tokens.h"

/* Reads the certificate and key, if the config names them, while they are in reach. */
MUST_CHECK int tcp_relays_prepare(struct control *control, struct error *error);

/* An acceptor_handler for a struct control. */
void tcp_relays_accept(void *owner, int fd);

/* Returns false if that relay is gone. */
bool tcp_relays_note_token(struct control *control, uint64_t serial, const struct token_id *token);
/* It holds more than half of the connections that there can be. */
bool tcp_relays_token_is_over_limit(struct control *control, const char *token_id);
void tcp_relays_close_for_token(struct control *control, const char *token_id);
