lib_sources += files(
  'cgroup.c',
  'confine.c',
  'landlock.c',
  'syscalls.c',
)
