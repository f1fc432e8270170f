programs += {
  'postern-supervisor': {
    'main': files('main.c'),
    'sources': netsetup + files(
      'children.c',
      'launcher.c',
      'links.c',
      'reaper.c',
      'rehearsal.c',
      'settings.c',
      'state.c',
    ),
    'dependencies': [dependency('libmnl'), dependency('libnftnl')],
  },
}
