/* A target defines fuzz_one(), and states with INVARIANT what must hold for every input. */
#pragma once

#include "lib/base/slice.h"

static void fuzz_one(struct slice input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each target is one file, which includes this once. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) // NOLINT(misc-definitions-in-headers)
{
    fuzz_one((struct slice){(const char *)data, size});
    return 0;
}
