/*
 * UDP that a rule allows. The sandbox has a socket for each such port. The datagrams between one
 * port of the guest's and one destination are a flow, which is judged, dialled and recorded as a
 * connection is, and ends after a silence.
 */
#pragma once

#include "proxyd/connection.h"

/* Takes the sockets that are there, which are in the order of the policy's ports. */
void datagrams_open(struct sandbox *sandbox, int *sockets);
/* Closes the sockets, and leaves the flows. */
void datagrams_close(struct sandbox *sandbox);
