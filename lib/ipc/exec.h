/*
 * A command to run in a sandbox, as the API takes it, and the stream between its client and the
 * keeper. docs/api.md has both.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"
#include "lib/http/websocket.h"
#include "lib/ipc/message.h"

#define EXEC_ENCODED_MAX (512 * KIB)
/* Of the data in one message. */
#define EXEC_DATA_MAX (64 * KIB)
/* A client with no more input than this unconsumed has its signals read at once. */
#define EXEC_INPUT_WINDOW (256 * KIB)

/* Checks a request, and writes it as the guest's agent reads it: see FRAME_START. */
MUST_CHECK int exec_encode(const json_t *request, struct buffer *out, struct error *error);

/* "exit", "signal", or the code of the reason for which it ended. */
const char *exec_outcome(const struct exec_message *report);
/* Its outcome, status and signal, and how much output it had. */
json_t *exec_describe_end(const struct exec_message *report);

/* A binary message is a descriptor's number (0, 1 or 2) and then data. */
void exec_send_data(struct websocket *socket, unsigned descriptor, struct slice data);
/* A text message is a JSON object with a `type`. Takes the event. */
void exec_send_event(struct websocket *socket, json_t *event);
