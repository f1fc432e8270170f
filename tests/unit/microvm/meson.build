unit_tests += {
  'postern-keeper': files(
    'keeper/dialogue_test.c',
    'keeper/qmp_test.c',
    'keeper/sieve_test.c',
  ),
}
