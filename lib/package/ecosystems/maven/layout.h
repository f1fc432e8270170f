/* The layout of a Maven repository: GROUP/ARTIFACT/VERSION/FILE. */
#pragma once

#include "lib/package/layout.h"

/*
 * Finds what follows ARTIFACT-VERSION in a file's name, such as "-sources.jar". Returns false if
 * the name is not one of that version's files.
 */
bool maven_find_ending(struct slice artifact, struct slice version, struct slice file,
                       struct slice *ending);

layout_function maven_recognise;
