{{- range $key, $_ := .Values.coordinator.podLabels }}
{{- if or (hasPrefix "drainwell.dev/" $key) (hasKey (include "drainwell.labels" $ | fromYaml) $key) }}
{{- fail (printf "coordinator.podLabels cannot set %s: the chart's selectors and webhooks depend on it" $key) }}
{{- end }}
{{- end }}
{{- if eq (int .Values.webhooks.port) (int .Values.coordinator.metricsPort) }}
{{- fail "webhooks.port and coordinator.metricsPort must differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  strategy:
    {{- if .Values.coordinator.hostNetwork }}
    # A further pod would need a further node, since the ports are the node's.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: drainwell
  template:
    metadata:
      labels:
        {{- include "drainwell.labels" . | nindent 8 }}
        {{- with .Values.coordinator.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # Here, and not in the flag itself, because kustomize can change an image only where it is a whole value.
        sidecar-image: {{ .Values.sidecar.image | quote }}
      {{- with .Values.coordinator.podAnnotations }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "drainwell.podSpec" . | nindent 6 }}
      {{- if .Values.coordinator.hostNetwork }}
      hostNetwork: true
      {{- end }}
      affinity:
        {{- with .Values.coordinator.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: drainwell
        {{- end }}
      containers:
        - name: coordinator
          {{- include "drainwell.container" . | nindent 10 }}
          args:
            - --sidecar-image=$(SIDECAR_IMAGE)
            - --sidecar-intercept={{ include "drainwell.intercept" . }}
            - {{ print "--sidecar-resources=" (toJson .Values.sidecar.resources) | squote }}
            {{- range .Values.sidecar.imagePullSecrets }}
            - {{ print "--sidecar-pull-secret=" .name | quote }}
            {{- end }}
            - --https-port={{ .Values.webhooks.port }}
            - --metrics-port={{ .Values.coordinator.metricsPort }}
            - --webhook-configuration={{ include "drainwell.clusterName" . }}
            - {{ print "--log-level=" .Values.coordinator.logLevel | quote }}
            - --log-format={{ .Values.coordinator.logFormat }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.grafanaAnnotations }}
            - --grafana-annotations
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-dir=/etc/drainwell/tls
            {{- end }}
            {{- range .Values.coordinator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: SIDECAR_IMAGE
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['sidecar-image']"}
          ports:
            - {name: https, containerPort: {{ .Values.webhooks.port }}}
            - {name: metrics, containerPort: {{ .Values.coordinator.metricsPort }}}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.tls.secretName }}
          volumeMounts:
            - {name: tls, mountPath: /etc/drainwell/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ quote . }}
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drainwell.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: drainwell
