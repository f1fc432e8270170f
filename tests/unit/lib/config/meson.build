lib_tests += files(
  'apt_sources_test.c',
  'clients_test.c',
  'config_test.c',
)
