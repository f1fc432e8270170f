/*
 * A command to run in a sandbox, as the API takes it, and the WebSocket stream between the client
 * and the keeper. docs/api.md describes both.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/formats/json.h"
#include "lib/http/websocket.h"
#include "lib/ipc/message.h"

#define EXEC_ENCODED_MAX (512 * KIB)
/* The most data in one WebSocket message. */
#define EXEC_DATA_MAX (64 * KIB)
/* If a client keeps its unconsumed input within this window, its signals are read at once. */
#define EXEC_INPUT_WINDOW (256 * KIB)

/* Validates a request, and encodes it as the body of FRAME_START for the guest's agent. */
MUST_CHECK int exec_encode(const json_t *request, struct buffer *out, struct error *error);

/* Returns "exit", "signal", or the reason code if Postern ended the command. */
const char *exec_outcome(const struct exec_message *report);
/* Describes a finished command: its outcome, status, signal and output sizes. */
json_t *exec_describe_end(const struct exec_message *report);

/* A binary message is a descriptor's number (0, 1 or 2) and then data. */
void exec_send_data(struct websocket *socket, unsigned descriptor, struct slice data);
/* A text message is a JSON object with a `type`. Takes ownership of the event. */
void exec_send_event(struct websocket *socket, json_t *event);
