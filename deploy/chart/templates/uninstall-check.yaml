{{- if .Values.uninstallCheck.enabled -}}
# Without the pod gate, a held pod is deleted at once. Helm's error quotes the Job's name, so the name gives the reason.
apiVersion: batch/v1
kind: Job
metadata:
  name: drainwell-no-pod-is-draining
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    {{- include "drainwell.checkPod" . | nindent 4 }}
          args:
            - uninstall-check
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
{{- end }}
