/* A Go module declares no licence, so the licence is told from the files at the module's top. */
#pragma once

#include "pkgcache/index/contents.h"

contents_function go_examine;

/* Appends the SPDX expression for the text of a licence file. */
void go_identify_license(struct slice text, struct buffer *expression);
