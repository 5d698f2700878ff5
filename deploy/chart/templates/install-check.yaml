{{- if and .Values.installCheck.enabled (gt (int .Values.coordinator.replicas) 0) -}}
# Pods can be Ready where the API server cannot reach them. Helm's error quotes the Job's name, and prints its log.
apiVersion: batch/v1
kind: Job
metadata:
  name: drainwell-api-server-reaches-webhooks
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "drainwell.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ add .Values.installCheck.timeoutSeconds 90 }}
  template:
    {{- include "drainwell.checkPod" . | nindent 4 }}
          args: [install-check, --timeout={{ .Values.installCheck.timeoutSeconds }}s]
{{- end }}
