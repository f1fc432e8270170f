programs += {
  'postern-control': {
    'main': files('main.c'),
    'sources': files(
      'api/call.c',
      'api/execs.c',
      'api/images.c',
      'api/records.c',
      'api/routes.c',
      'api/sandboxes.c',
      'api/server.c',
      'api/status.c',
      'policies.c',
      'sandbox.c',
      'spec.c',
      'steps.c',
      'store.c',
      'vm.c',
    ),
  },
}
