lib_sources += files(
  'client.c',
  'descriptor.c',
  'layout.c',
  'packages_lock.c',
  'version.c',
)
