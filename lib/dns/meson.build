lib_sources += files(
  'ledger.c',
  'query.c',
)
