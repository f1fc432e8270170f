programs += {
  'postern-keyd': {
    'main': files('main.c'),
    'sources': files(
      'authorities.c',
      'certificate.c',
      'files.c',
      'notary.c',
      'publish.c',
      'saved.c',
      'secrets.c',
    ),
  },
  'postern-secret-holder': {'main': files('holder.c')},
}
