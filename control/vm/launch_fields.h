/* The types that a field of the launch spec can have. Only launch_spec.c uses this header. */
#pragma once

#include "control/vm/launch_spec.h"

struct launch_field;

struct launch_field_type {
    /* Reads the field's key from `object` into the spec. A missing key gives the default. */
    int (*parse)(const struct launch_field *field, const json_t *object, struct launch_spec *spec,
                 struct error *error);
    /*
     * Returns the field's value, or NULL if it has none. Not needed for an option that is only
     * echoed.
     */
    json_t *(*format)(const struct launch_field *field, const struct launch_spec *spec);
};

struct launch_field {
    const char *key;
    const struct launch_field_type *type;
    size_t offset; /* of the member in struct launch_spec */
    unsigned flags;
    uint64_t fallback, min, max; /* the default and the range, for numeric types */
    size_t size;                 /* of the array, for launch_chars */
};

/* General types. */
extern const struct launch_field_type launch_boolean;  /* bool */
extern const struct launch_field_type launch_count;    /* uint64_t, from `min` to `max` */
extern const struct launch_field_type launch_size;     /* uint64_t bytes, at least `min` */
extern const struct launch_field_type launch_duration; /* uint64_t milliseconds */
extern const struct launch_field_type launch_text;     /* const char *, not validated */
extern const struct launch_field_type launch_name;     /* const char *, a valid name */
extern const struct launch_field_type launch_json;     /* json_t *, not validated */
extern const struct launch_field_type launch_chars;    /* char[size] */

/* Types that each serve one field. */
extern const struct launch_field_type launch_image;
extern const struct launch_field_type launch_isolation;
extern const struct launch_field_type launch_cpus;
extern const struct launch_field_type launch_volumes;
extern const struct launch_field_type launch_mounts;
extern const struct launch_field_type launch_volume_ids;
extern const struct launch_field_type launch_vmm;
extern const struct launch_field_type launch_accel;
