#include "lib/ipc/message.h"
