# They sit beside the programs, in the build tree as they do when installed.
shipped_policies = [
  'anthropic',
  'gemini',
  'github',
  'gitlab',
  'huggingface',
  'mistral',
  'offline',
  'openai',
  'openrouter',
  'public-web',
]
foreach name : shipped_policies
  configure_file(input: name + '.yaml', output: name + '.yaml', copy: true, install_dir: libexec / 'policies')
endforeach
