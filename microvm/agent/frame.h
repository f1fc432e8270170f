/* For the image builder. */
#pragma once

#include "microvm/protocol/frame.h"
