/* /v1/tokens, for callers over TCP. Only a token's SHA-256 is kept. */
#pragma once

#include "control/api/server/call.h"

struct token_id {
    char text[sizeof("tk-4f1c9a7e02d3")];
};

void tokens_list(struct api_call *call);
void tokens_create(struct api_call *call);
void tokens_revoke(struct api_call *call);

/* Takes the value of Authorization. */
bool tokens_authenticate(struct control *control, struct slice authorization,
                         struct api_caller *caller, struct token_id *id);
