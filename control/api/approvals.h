/* /v1/approvals */
#pragma once

#include "control/api/call.h"

call_step approvals_list, approvals_answer;
