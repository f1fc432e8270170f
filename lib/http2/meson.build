lib_sources += files(
  'client.c',
  'frames.c',
  'send.c',
  'server.c',
  'session.c',
)
