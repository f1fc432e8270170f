lib_sources += files(
  'buffer.c',
  'clock.c',
  'digest.c',
  'error.c',
  'file.c',
  'hash.c',
  'list.c',
  'log.c',
  'slice.c',
  'table.c',
  'text.c',
)
