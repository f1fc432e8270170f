/*
 * The process that looks after one VM. It outlives its gateway, and even its VM: it stays to tell
 * whichever control next asks how the VM ended, until the supervisor removes it.
 */
#pragma once

#include "lib/ipc/channel.h"
#include "lib/net/socket.h"
#include "lib/net/stream.h"
#include "microvm/keeper/dialogue.h"

struct keeper {
    struct event_base *loop;
    struct link_message request;
    uint32_t gateway_address;
    struct vm_message vm;
    struct timer deadline;

    struct acceptor acceptor;
    struct channel control;
    struct buffer unreported; /* of struct exec_message, from while no control was there */

    pid_t vmm;
    struct stream agent, console;
    struct buffer from_agent, to_agent;
    struct buffer furnishings; /* frames that wait for the agent */
    struct dialogue dialogue;
    struct buffer console_text;
    struct error last_words;

    struct session *sessions[FRAME_SLOTS]; /* by slot, while the agent has the command */
    size_t session_count;                  /* also those that only have output left to send */
};
