/* Parses a policy's `secrets` section, and the --secret flag. */
#pragma once

#include "lib/formats/schema.h"

/* Each reads into a struct policy_compiler. The flag's value is VAR@HOST[,HOST]. */
schema_reader secrets_read_list, secrets_read_flag;
