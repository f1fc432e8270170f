{{- $labels := include "postern.labels" (list . "admission") }}
{{- $name := printf "%s-admission" .Release.Name }}
{{- $values := .Values.admission }}
{{- /* The webhook gets no Secret of the gateway's, and so only the keys that name none. */}}
{{- $config := pick (include "postern.config" . | fromYaml) "kubernetes" "registries" }}
{{- range $registry := $config.registries }}
  {{- if kindIs "map" $registry }}{{ $_ := unset $registry "auth" }}{{ end }}
{{- end }}
{{- $additions := include "postern.additions" . | fromYaml | toJson }}
{{- $tls := dict "ca.crt" (b64enc $values.caBundle) }}
{{- if $values.tlsSecret }}
  {{- $_ := required "admission.tlsSecret needs admission.caBundle" $values.caBundle }}
{{- else }}
  {{- $tls = (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- if not $tls }}
    {{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
    {{- $ca := genCA "Postern admission" 3650 }}
    {{- $server := genSignedCert "Postern webhook" nil (list $host) 3650 $ca }}
    {{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
  {{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
data:
  postern.yaml: | {{- toYaml $config | nindent 4 }}
  additions.json: {{ toJson $additions }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ list $config $additions $tls | toJson | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: admission
          image: {{ include "postern.image" . | quote }}
          command:
            - {{ include "postern.program" . }}
            - admission
            - "8443"
            - /etc/postern/config/postern.yaml
            - /etc/postern/config/additions.json
            - /etc/postern/tls/tls.crt
            - /etc/postern/tls/tls.key
          ports: [{name: https, containerPort: 8443}]
          securityContext: {{- include "postern.unprivileged" . | nindent 12 }}
          resources: {{ toJson $values.resources }}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
          # Serves on until the API server has stopped sending here.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          volumeMounts:
            - {name: config, mountPath: /etc/postern/config}
            - {name: policies, mountPath: /etc/postern/policies}
            - {name: tls, mountPath: /etc/postern/tls}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: policies, configMap: {name: {{ include "postern.policyConfigMap" . | quote }}}}
        - {name: tls, secret: {secretName: {{ $values.tlsSecret | default $name | quote }}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: postern
  labels: {{- $labels | nindent 4 }}
webhooks:
  - name: pods.postern.internal
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    matchConditions:
      - {name: governed, expression: {{ include "postern.isGoverned" . | quote }}}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /pods}
      caBundle: {{ get $tls "ca.crt" }}
