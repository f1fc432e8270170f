/* For the image builder. */
#pragma once

#include "microvm/protocol/agent_environment.h"
