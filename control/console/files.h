/* The files of this directory, as embed.sh puts them into the program. */
#pragma once

#include <stddef.h>

struct console_file {
    const char *name; /* NULL after the last */
    const unsigned char *bytes;
    size_t size;
};

extern const struct console_file console_files[];
