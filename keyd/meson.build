programs += {
  'postern-keyd': {
    'main': files('main.c'),
    'sources': files('authorities.c', 'certificate.c', 'files.c', 'publish.c', 'secrets.c'),
  },
}
