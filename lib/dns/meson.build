lib_sources += files(
  'address_map.c',
  'query.c',
)
