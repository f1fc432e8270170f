# Mistral's API.
#
# A hostile guest can bring its own key, and so send your data to its own account, and have the
# service's tools fetch other sites for it. It can spend whatever key you give it.
version: 1
network:
  egress:
    allow:
      - api.mistral.ai:443
