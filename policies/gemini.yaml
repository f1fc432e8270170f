# Google's Gemini API.
#
# A hostile guest can bring its own key, and so send your data to its own account, and have the
# service's tools fetch other sites for it. It can spend whatever key you give it. The name shares
# its front end with other Google services, which a guest may reach by naming one inside TLS.
version: 1
network:
  egress:
    allow:
      - generativelanguage.googleapis.com:443
