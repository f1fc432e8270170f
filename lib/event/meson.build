lib_sources += files(
  'loop.c',
  'offload.c',
  'scheduler.c',
)
