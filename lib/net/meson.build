lib_sources += files(
  'address.c',
  'authority.c',
  'guard.c',
  'meter.c',
  'name.c',
  'socket.c',
  'socket_memory.c',
  'socks.c',
  'stream.c',
)
