lib_tests += files(
  'ledger_test.c',
)
