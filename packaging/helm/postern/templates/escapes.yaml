{{- $labels := include "postern.labels" (list . "admission") }}
# Refuses a governed pod whose traffic could go around the CNI plugin.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
  matchConditions:
    - {name: governed, expression: {{ include "postern.isGoverned" . | quote }}}
  validations:
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: Postern governs this namespace, and a pod with hostNetwork would bypass it
    - expression: request.operation != 'CREATE' || object.spec.?nodeName.orValue('') == ''
      message: >-
        Postern governs this namespace, and nodeName could place a pod where no gateway is ready;
        use a nodeSelector
    {{- if not .Values.admission.allowHostAccess }}
    - expression: "!object.spec.?hostPID.orValue(false)"
      message: Postern governs this namespace, and a pod with hostPID could bypass it
    - expression: "!object.spec.?volumes.orValue([]).exists(volume, has(volume.hostPath))"
      message: Postern governs this namespace, and a pod with a hostPath could bypass it
    {{- range list "containers" "initContainers" "ephemeralContainers" }}
    - expression: "!object.spec.?{{ . }}.orValue([]).exists(c, c.?securityContext.?privileged.orValue(false))"
      message: Postern governs this namespace, and a privileged container could bypass it
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern
  labels: {{- $labels | nindent 4 }}
spec: {policyName: postern, validationActions: [Deny]}
