{{ .Files.Get "generated/role.yaml" | replace "namespace: zklease-system" (printf "namespace: %q" .Release.Namespace) }}
