# GitHub over HTTPS: git, the API, archives, raw files and releases.
#
# A hostile guest can bring its own account, and so push your data to its own repository, gist or
# issue. It can fetch any program that anyone has put there.
version: 1
network:
  egress:
    allow:
      - github.com:443
      - api.github.com:443
      - codeload.github.com:443
      - raw.githubusercontent.com:443
      - objects.githubusercontent.com:443
      - release-assets.githubusercontent.com:443
