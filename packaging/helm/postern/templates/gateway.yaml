{{- $labels := include "postern.labels" (list . "gateway") }}
{{- $program := include "postern.program" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  # The new pod takes over from the old one, so both must run at once. For the same reason no
  # container declares a port: on the host's network, the scheduler would see a conflict.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: gateway
        checksum/config: {{ include "postern.config" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      priorityClassName: {{ .Values.gateway.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.gateway.nodeSelector }}
      tolerations: {{ toJson .Values.gateway.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      automountServiceAccountToken: false
      containers:
        - name: gateway
          image: {{ include "postern.image" . | quote }}
          command:
            - {{ $program }}
            - node
            - {{ .Values.node.stateDir | quote }}
            - /node/cni/bin
            - /node/cni/config
            - /status
          env:
            - {name: POSTERN_CONFIG, value: /etc/postern/config/postern.yaml}
            - {name: POSTERN_STATE_DIR, value: {{ .Values.node.stateDir | quote }}}
            - {name: DAEMON_SET, value: {{ .Release.Name | quote }}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          securityContext: {privileged: true}
          resources: {{ toJson .Values.gateway.resources }}
          readinessProbe:
            exec: {command: [{{ $program }}, probe, /status/ready]}
            periodSeconds: 2
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [{{ $program }}, probe, /status/alive]}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            # The namespaces that are pinned here hold the pods' links, and outlast this container.
            - name: state
              mountPath: {{ .Values.node.stateDir | quote }}
              mountPropagation: Bidirectional
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
            - {name: shm, mountPath: /dev/shm}
            - {name: cni-bin, mountPath: /node/cni/bin}
            - {name: cni-config, mountPath: /node/cni/config}
            - {name: status, mountPath: /status}
            - {name: config, mountPath: /etc/postern/config, readOnly: true}
            - {name: policies, mountPath: /etc/postern/policies, readOnly: true}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/postern/secrets/{{ $name }}, readOnly: true}
            {{- end }}
        {{- if .Values.metrics.enabled }}
        - name: metrics
          image: {{ include "postern.image" . | quote }}
          command: [{{ $program }}, metrics, $(NODE_ADDRESS), "{{ .Values.metrics.port }}", /status/metrics]
          env:
            - {name: NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          securityContext: {{- include "postern.unprivileged" . | nindent 12 }}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: status, mountPath: /status, readOnly: true}
        {{- end }}
      volumes:
        - {name: state, hostPath: {path: {{ .Values.node.stateDir | quote }}, type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: /run/netns, type: DirectoryOrCreate}}
        - {name: shm, hostPath: {path: /dev/shm, type: Directory}}
        - {name: cni-bin, hostPath: {path: {{ .Values.node.cniBinDir | quote }}, type: Directory}}
        - {name: cni-config, hostPath: {path: {{ .Values.node.cniConfigDir | quote }}, type: Directory}}
        - {name: status, emptyDir: {medium: Memory}}
        - {name: config, configMap: {name: {{ .Release.Name }}-config}}
        - {name: policies, configMap: {name: {{ include "postern.policyConfigMap" . | quote }}}}
        # Mounted by hand, to keep it from the metrics container.
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- range $index, $name := .Values.secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ $name | quote }}, defaultMode: 256}}
        {{- end }}
{{- if .Values.metrics.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "{{ .Values.metrics.port }}"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $labels | nindent 4 }}
  ports: [{name: metrics, port: {{ .Values.metrics.port }}}]
{{- end }}
