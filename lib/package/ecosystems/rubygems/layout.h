/*
 * A gem's files are named by its full name, NAME-VERSION[-PLATFORM]. Both the name and the platform
 * may hold hyphens and numbers, so a full name can have several readings: "a-1.0-x86_64-darwin-19"
 * could also be version 19 of "a-1.0-x86_64-darwin".
 */
#pragma once

#include "lib/package/layout.h"

enum {
    GEM_READINGS_MAX = 4
};

struct gem_full_name {
    struct slice name;
    struct slice release; /* VERSION[-PLATFORM], as indexes and lockfiles write it */
    struct slice version, platform;
};

/* Sets all but the name. Returns false if `release` is not VERSION[-PLATFORM]. */
bool gem_parse_release(struct slice release, struct gem_full_name *gem);

/* Gives the likeliest readings of a full name, the best first, and returns their number. */
size_t gem_list_readings(struct slice full_name, struct gem_full_name readings[GEM_READINGS_MAX]);

layout_function rubygems_recognise;
