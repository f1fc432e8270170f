programs += {
  'postern-pkgcache': {
    'main': files('main.c'),
    'sources': files(
      'apt/apt.c',
      'apt/catalog.c',
      'apt/release.c',
      'apt/search.c',
      'apt/suite.c',
      'client.c',
      'job.c',
      'pins.c',
      'request.c',
      'store.c',
      'transfer.c',
    ),
    'dependencies': [dependency('libarchive'), dependency('libcurl'), dependency('libssl')],
  },
}
