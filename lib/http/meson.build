lib_sources += files(
  'body.c',
  'client.c',
  'easy.c',
  'head.c',
  'range.c',
  'scrubber.c',
  'server.c',
  'websocket.c',
  'write.c',
)
