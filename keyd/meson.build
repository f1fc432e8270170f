programs += {
  'postern-keyd': {
    'main': files('main.c'),
    'sources': files(
      'authorities.c',
      'certificate.c',
      'files.c',
      'notary.c',
      'publish.c',
      'secrets.c',
    ),
  },
}
