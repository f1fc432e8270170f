lib_sources += files(
  'channel.c',
  'exec.c',
  'message.c',
  'role.c',
)
