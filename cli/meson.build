programs += {
  'postern': {
    'main': files('main.c'),
    'sources': files(
      'client.c',
      'commands/doctor.c',
      'commands/image.c',
      'commands/log.c',
      'commands/policy.c',
      'commands/run.c',
      'commands/sandboxes.c',
      'commands/serve.c',
      'commands/status.c',
      'denials.c',
      'gateway.c',
      'options.c',
      'output.c',
      'relay.c',
      'story.c',
      'terminal.c',
      'wishes.c',
    ),
  },
}
