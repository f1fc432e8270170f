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
  variables:
    - name: isIsolated
      expression: >-
        !object.spec.?hostUsers.orValue(true)
        || object.spec.?runtimeClassName.orValue('') in {{ toJson .Values.admission.isolatedRuntimeClasses }}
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
    # With NET_ADMIN in the host's user namespace, a process can make a link in another namespace.
    - expression: >-
        variables.isIsolated || !object.spec.?{{ . }}.orValue([]).exists(c,
        c.?securityContext.?capabilities.?add.orValue([]).exists(name,
        name.matches('(?i)^(CAP_)?(ALL|NET_ADMIN|SYS_ADMIN|SYS_MODULE|SYS_RAWIO)$')))
      message: >-
        Postern governs this namespace, and with NET_ADMIN, SYS_ADMIN, SYS_MODULE, SYS_RAWIO or ALL
        a container could bypass it; drop the capability, set hostUsers to false, or use one of the
        chart's admission.isolatedRuntimeClasses
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern
  labels: {{- $labels | nindent 4 }}
spec: {policyName: postern, validationActions: [Deny]}
