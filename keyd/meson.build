programs += {
  'postern-keyd': {
    'main': files('main.c'),
    'sources': files(
      'authorities.c',
      'certificate.c',
      'secret_files.c',
      'audit_signer.c',
      'publish.c',
      'saved_secrets.c',
      'secrets.c',
    ),
  },
  'postern-secret-holder': {'main': files('secret_holder.c')},
}
