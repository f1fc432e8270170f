/* /v1/approvals */
#pragma once

#include "control/api/server/call.h"

call_step approvals_list, approvals_answer;
