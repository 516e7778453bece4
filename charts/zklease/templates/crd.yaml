{{- /* A template, so that upgrades update it. It is kept on uninstall, or every lock would go with it. */}}
{{- $crd := .Files.Get "generated/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- toYaml $crd }}
