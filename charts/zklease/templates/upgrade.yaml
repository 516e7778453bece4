{{- if not .Values.externalZooKeeper.connect }}
{{- $ensemble := "apiGroups: [apps], resources: [statefulsets], resourceNames: [zklease-zookeeper]" }}
{{- /* A server-side apply cannot take a StatefulSet from RollingUpdate to OnDelete, because of a field that Kubernetes filled in. */}}
{{- include "zklease.hook" (dict "root" . "name" "hold-roll" "on" "pre-upgrade" "args" (list "hold-roll" .Release.Namespace) "seconds" 240
  "scope" "Role" "rules" (printf "[{%s, verbs: [patch]}]" $ensemble)) }}
---
{{- /* Helm takes an OnDelete StatefulSet for up to date at once. */}}
{{ include "zklease.hook" (dict "root" . "name" "await-roll" "on" "post-upgrade,post-rollback" "args" (list "await-roll" .Release.Namespace) "seconds" 3600
  "scope" "Role" "rules" (printf "[{%s, verbs: [get]}]" $ensemble)) }}
{{- end }}
