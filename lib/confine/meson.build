lib_sources += files(
  'cgroup.c',
  'confine.c',
  'landlock.c',
  'process.c',
  'syscalls.c',
)
