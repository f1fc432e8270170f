/* An S3-compatible store, as `cache.s3` and an exporter's `bucket` give it. */
#pragma once

#include "lib/config/config.h"
#include "lib/config/schema.h"

/* Into a struct bucket. */
node_reader config_read_bucket;
