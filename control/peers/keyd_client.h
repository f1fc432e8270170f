/* control's requests to keyd, and what it knows of the secrets, which is never a value. */
#pragma once

#include "control/sandbox/sandbox.h"

/* Takes every message from keyd. It resumes `key_waiters` with each answer, and when keyd goes. */
void keys_handle(struct control *control, struct peer *keyd, struct message *message);

/* Renews the CA, and raises the alerts about it and about secrets. Call it with each tick. */
void keys_watch(struct control *control);

/* Each returns the serial that the answer will have, or 0 if keyd is away. */
uint64_t keys_send_secret(struct control *control, struct secret_message *secret);
uint64_t keys_send_rotation(struct control *control, bool withdraws);

/* Its policy's secrets, each with `available` and `until`. */
json_t *keyd_client_describe_secrets(const struct sandbox *sandbox);

/* The path of one of lib/tls/trust.h's files, for a generation of sandboxes; or NULL. */
json_t *sandbox_locate_trust_file(const struct control *control, uint32_t generation,
                                  const char *file);

/* Adds to `variables` those of the guest's that it lacks. An attached one gets the host's paths. */
void sandbox_add_environment(const struct sandbox *sandbox, json_t *variables);
