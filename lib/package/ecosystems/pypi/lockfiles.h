/* The lockfiles of Python's installers. */
#pragma once

#include "lib/package/client/client.h"

lockfile_function pypi_read_requirements, pypi_read_toml_lock, pypi_read_pylock;
/* Reads the build tools that a pyproject.toml names. */
lockfile_function pypi_read_pyproject;

/* A dependency as PEP 508 writes it, without its extras and markers. */
struct python_requirement {
    struct slice name;
    struct slice versions; /* such as ">=1,<2"; may be empty */
    struct slice url;      /* of NAME @ URL */
};

struct python_requirement pypi_parse_requirement(struct slice text);

/* Whether a requirement's path or URL is on the machine that installs it. */
bool pypi_is_local(struct slice target);
