{{/* Names do not depend on the release's: a cluster has one zklease. */}}

{{/* The labels of a component, which also select its pods. */}}
{{- define "zklease.labels" -}}
app.kubernetes.io/name: zklease
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "zklease.image" -}}
{{- $repository := .Values.image.repository | trim | required "set image.repository to where you pushed or loaded the image" }}
{{- if not (contains ":" (base $repository)) }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- printf "%s:%v" $repository (kindIs "string" $tag | ternary $tag (int64 $tag)) }}
{{- else if .Values.image.tag }}
{{- fail "image.repository already ends in a tag or a digest: remove that, or image.tag" }}
{{- else }}
{{- $repository }}
{{- end }}
{{- end }}

{{- define "zklease.pullSecrets" -}}
imagePullSecrets: [{{ range $i, $name := .Values.image.pullSecrets }}{{ if $i }}, {{ end }}{name: {{ quote $name }}}{{ end }}]
{{- end }}

{{/* Where a component's pods may run. Takes its values. */}}
{{- define "zklease.placement" -}}
nodeSelector: {{ merge (dict) .nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
{{- with .tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* Spreads a component over zones and nodes where there are enough. Takes its name. */}}
{{- define "zklease.spread" -}}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "zklease.labels" . | nindent 8 }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "zklease.labels" . | nindent 14 }}
{{- end }}

{{- define "zklease.restricted" -}}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every container of our image has. */}}
{{- define "zklease.container" -}}
image: {{ include "zklease.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.operator.resources }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "zklease.restricted" . }}
{{- end }}

{{/* The connect string. Takes the context, and the namespace as it should be spelt. */}}
{{- define "zklease.connect" -}}
{{- $members := list }}
{{- range until (int .root.Values.zookeeper.replicas) }}
{{- $members = append $members (printf "zklease-zookeeper-%d-server.%s.svc:2181" . $.namespace) }}
{{- end }}
{{- .root.Values.externalZooKeeper.connect | default (join "," $members) }}
{{- end }}

{{- define "zklease.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zklease-{{ .component }}
  namespace: {{ quote .namespace }}
  labels: {{- include "zklease.labels" .component | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "zklease.labels" .component | nindent 6 }}
{{- end }}

{{/* The metadata of a hook's objects. Takes its name, and the hooks on which Helm makes them. */}}
{{- define "zklease.hookMetadata" -}}
name: zklease-{{ .name }}
labels: {{- include "zklease.labels" .name | nindent 2 }}
annotations:
  helm.sh/hook: {{ .on }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{/*
A Job that runs one of the operator's commands, and its rights. Takes the context as root, name and on
as above, the command's args, the scope Role or ClusterRole, its rules, and the Job's seconds to live.
*/}}
{{- define "zklease.hook" -}}
{{- $namespace := quote .root.Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "zklease.hookMetadata" . | nindent 2 }}
  namespace: {{ $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .scope }}
metadata:
  {{- include "zklease.hookMetadata" . | nindent 2 }}
  {{- if eq .scope "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
rules: {{ .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .scope }}Binding
metadata:
  {{- include "zklease.hookMetadata" . | nindent 2 }}
  {{- if eq .scope "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .scope }}, name: zklease-{{ .name }}}
subjects:
  - {kind: ServiceAccount, name: zklease-{{ .name }}, namespace: {{ $namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "zklease.hookMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
  namespace: {{ $namespace }}
spec:
  activeDeadlineSeconds: {{ .seconds }}
  template:
    metadata:
      labels: {{- include "zklease.labels" .name | nindent 8 }}
      {{- with .root.Values.operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: zklease-{{ .name }}
      restartPolicy: OnFailure
      {{- include "zklease.pullSecrets" .root | nindent 6 }}
      {{- include "zklease.placement" .root.Values.operator | nindent 6 }}
      containers:
        - name: {{ .name }}
          {{- include "zklease.container" .root | nindent 10 }}
          command: {{ prepend .args "zklease-operator" | toJson }}
{{- end }}

{{/* Fails on values that would otherwise be ignored, or keep the operator from starting. */}}
{{- define "zklease.checkValues" -}}
{{- with .Values.redis }}
{{- if and (not .address) (or .primary .database .username .passwordSecret .sentinelPasswordSecret .tls.enabled .tls.caSecret) }}
{{- fail "redis has settings but no address: set redis.address, or remove them" }}
{{- end }}
{{- if regexMatch "[/@]" .address }}
{{- fail "redis.address is a URL: give host:port alone, and the rest in the other redis values" }}
{{- end }}
{{- end }}
{{- with .Values.externalZooKeeper }}
{{- if and (not .connect) (or .acceptSkipACL .allowedPaths .credentialsSecret .tls.enabled .tls.caSecret .tls.clientSecret (ne .tickTime "2s")) }}
{{- fail "externalZooKeeper has settings but no connect string: set externalZooKeeper.connect, or remove them" }}
{{- end }}
{{- if and .connect (or (ne (int $.Values.zookeeper.replicas) 3) $.Values.zookeeper.networkPolicy.extraClients) }}
{{- fail "externalZooKeeper.connect leaves the bundled ensemble out: remove it, or the zookeeper values" }}
{{- end }}
{{- if regexMatch "://|^[ ,]*/" .connect }}
{{- fail "externalZooKeeper.connect must be host:port[,host:port...][/chroot]" }}
{{- end }}
{{- /* The operator's own rule, in milliseconds: three heartbeats, a margin and some round trips. */}}
{{- $tick := mulf (regexFind "[0-9.]+" .tickTime) (ternary 1 1000 (hasSuffix "ms" .tickTime)) }}
{{- $least := divf (addf (mulf 3 (addf (divf $tick 2) (maxf (divf $tick 4) 250))) 250) 990 | ceil | int }}
{{- if lt ($.Values.sidecar.sessionTimeout | replace "1m" "60s" | trimSuffix "s" | int) $least }}
{{- fail (printf "sidecar.sessionTimeout is too short to keep a lease valid, counting on a tick of %s: give at least %ds" .tickTime $least) }}
{{- end }}
{{- end }}
{{- end }}
