lib_sources += files(
  'connector.c',
  'counters.c',
  'package_record.c',
  'resolver.c',
  'sandbox_table.c',
  'secret_store.c',
  'worker.c',
)
