lib_sources += files(
  'hello.c',
  'roots.c',
  'stream.c',
  'trust.c',
)
