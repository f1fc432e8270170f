lib_tests += files(
  'layout_test.c',
  'license_test.c',
  'lockfile_test.c',
  'nuget_test.c',
  'rules_test.c',
  'rubygems_test.c',
  'vectors_test.c',
)
