{{- if and .Values.zookeeper.networkPolicy.enabled (not .Values.externalZooKeeper.connect) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zklease-zookeeper
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "zklease.labels" "zookeeper" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2181}]
      from:
        - podSelector:
            matchLabels: {{- include "zklease.labels" "operator" | nindent 14 }}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {zklease.dev/inject: "true"}
        {{- with .Values.zookeeper.networkPolicy.extraClients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    - ports: [{port: 2888}, {port: 3888}]
      from:
        - podSelector:
            matchLabels: {{- include "zklease.labels" "zookeeper" | nindent 14 }}
{{- end }}
