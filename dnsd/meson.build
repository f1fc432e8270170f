programs += {
  'postern-dnsd': {
    'main': files('main.c'),
    'sources': files(
      'answer.c',
      'cache.c',
      'dhcp.c',
      'drops.c',
      'packet.c',
      'guest_query.c',
      'worker_query.c',
      'tcp.c',
      'udp.c',
      'upstream.c',
    ),
    'dependencies': [dependency('libcares'), dependency('ldns'), dependency('libmnl')],
  },
}
