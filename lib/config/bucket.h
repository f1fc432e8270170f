/* The config of an S3-compatible bucket: `cache.s3`, or an exporter's `bucket`. */
#pragma once

#include "lib/config/config.h"
#include "lib/formats/schema.h"

/* The target is a struct s3_bucket. */
schema_reader config_read_bucket;
