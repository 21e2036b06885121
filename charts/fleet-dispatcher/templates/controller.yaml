{{- /* Every object names its namespace, so this matters only to a release on a live cluster. */}}
{{- if and (ne .Release.Namespace "fleet-dispatcher") (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "the system namespace is fixed: pass --namespace fleet-dispatcher --create-namespace" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
{{ include "fleet-dispatcher.metadata" (list . "fleet-dispatcher-settings") }}
data:
  settings.yaml: {{ toJson .Values.settings | quote }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "fleet-dispatcher.metadata" (list . "fleet-dispatcher") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "fleet-dispatcher.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fleet-dispatcher.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: fleet-dispatcher
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --leader-elect
            - --listen=*:8080
            - --config=/etc/fleet-dispatcher/settings.yaml
            {{- if .Values.streams.enabled }}
            - --listen-streams=*:8443
            - --pod=$(POD_NAME)
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Credential plug-ins keep their caches there.
            - name: HOME
              value: /tmp
            {{- with .Values.monitoring.otlpEndpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ . | quote }}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - name: http
              containerPort: 8080
            {{- if .Values.streams.enabled }}
            - name: streams
              containerPort: 8443
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          # Patient, since the lease already replaces a leader that hangs.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/fleet-dispatcher, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap:
            name: fleet-dispatcher-settings
        # The Kubernetes client writes members' certificates and keys to files.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fleet-dispatcher.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "fleet-dispatcher.metadata" (list . "fleet-dispatcher") }}
spec:
  selector:
    {{- include "fleet-dispatcher.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fleet-dispatcher.metadata" (list . "fleet-dispatcher") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleet-dispatcher.selector" . | nindent 6 }}
