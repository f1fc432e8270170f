lib_tests += files(
  'license_test.c',
  'lockfile_test.c',
  'nuget_test.c',
  'rules_test.c',
  'vectors_test.c',
)
