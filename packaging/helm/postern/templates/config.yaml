apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace }}
  labels: {{- include "postern.labels" (list . "gateway") | nindent 4 }}
data:
  postern.yaml: | {{- include "postern.config" . | nindent 4 }}
{{- if not .Values.policyConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "postern.policyConfigMap" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "postern.labels" (list . "gateway") | nindent 4 }}
data:
  {{- range $name, $policy := .Values.policies }}
  {{ printf "%s.yaml" $name | quote }}: {{ ternary $policy (toYaml $policy) (kindIs "string" $policy) | toJson }}
  {{- end }}
{{- else if .Values.policies }}
  {{- fail "set either `policies` or `policyConfigMap`" }}
{{- end }}
