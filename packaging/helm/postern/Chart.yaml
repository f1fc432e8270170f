apiVersion: v2
name: postern
description: The only way out of a sandbox, for the pods of chosen namespaces
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
