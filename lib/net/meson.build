lib_sources += files(
  'address.c',
  'address_filter.c',
  'authority.c',
  'hostname.c',
  'proxy_protocol.c',
  'rate_limiter.c',
  'socket.c',
  'socket_memory.c',
  'socks.c',
  'stream.c',
)
