lib_tests += files(
  'apt_sources_test.c',
  'config_test.c',
)
