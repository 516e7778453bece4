{{- /* With the operator gone, its finalizer would keep every namespace that has a lock from being deleted. */}}
{{- include "zklease.hook" (dict "root" . "name" "uninstall" "on" "post-delete" "args" (list "uninstall") "seconds" 240
  "scope" "ClusterRole" "rules" "[{apiGroups: [zklease.dev], resources: [distributedlocks], verbs: [get, list, patch]}]") }}
