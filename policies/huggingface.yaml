# The Hugging Face Hub: models and datasets, and their file stores.
#
# A hostile guest can bring its own account, and so upload your data to its own repository. It can
# fetch any model, and a model can hold code. The wildcard lets it put text in names that Hugging
# Face's DNS servers see.
version: 1
network:
  egress:
    allow:
      - huggingface.co:443
      - .hf.co:443
