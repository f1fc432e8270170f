lib_sources += files(
  'connector.c',
  'delivery.c',
  'resolver.c',
  'roster.c',
  'tally.c',
  'vault.c',
  'worker.c',
)
