/* Parses the rules in a policy's `network.egress` section. */
#pragma once

#include "lib/formats/schema.h"

/* Each reads a list of rules, or a single rule, into a struct policy_compiler. */
schema_reader network_read_allow, network_read_deny, network_read_ask;
/* For --passthrough, and for network.inspect. */
schema_reader network_read_passthrough, network_read_inspect;
