programs += {
  'postern-pkgcache': {
    'main': files('main.c'),
    'sources': files('request.c'),
  },
}
