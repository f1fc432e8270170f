lib_sources += files(
  'bun_lock.c',
  'client.c',
  'descriptor.c',
  'layout.c',
  'package_lock.c',
  'pnpm_lock.c',
  'yarn_lock.c',
)
