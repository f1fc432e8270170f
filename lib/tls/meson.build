lib_sources += files(
  'hello.c',
  'roots.c',
  'server.c',
  'stream.c',
  'trust.c',
)
