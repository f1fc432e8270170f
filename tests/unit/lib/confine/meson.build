lib_tests += files(
  'cgroup_test.c',
)
