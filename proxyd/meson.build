programs += {
  'postern-proxyd': {
    'main': files('main.c'),
    'sources': files(
      'contact.c',
      'datagrams.c',
      'dial.c',
      'doorman.c',
      'page.c',
      'socks.c',
      'upstream.c',
      'flow.c',
      'forward.c',
      'greeting.c',
      'package.c',
      'pipes.c',
      'refusal.c',
      'route.c',
      'tunnel.c',
      'web.c',
    ),
  },
}
