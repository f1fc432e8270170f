programs += {
  'postern-dnsd': {
    'main': files('main.c'),
    'sources': files(
      'answer.c',
      'cache.c',
      'dhcp.c',
      'drops.c',
      'guest_query.c',
      'packet.c',
      'tcp.c',
      'udp.c',
      'upstream.c',
      'worker_query.c',
    ),
    'dependencies': [dependency('libcares'), dependency('ldns'), dependency('libmnl')],
  },
}
