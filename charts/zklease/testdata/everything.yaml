image:
  pullSecrets: [registry]
operator:
  podAnnotations: {team: locks}
  nodeSelector: {pool: system}
  tolerations: [{key: operators, operator: Exists}]
  priorityClassName: urgent
sidecar:
  sessionTimeout: 30s
  resources: {limits: {memory: 1Gi}}
zookeeper:
  replicas: 5
  heap: 2g
  storage: {className: fast}
  podAnnotations: {backup: never}
  tolerations: [{key: stores, operator: Exists}]
  podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
  networkPolicy:
    extraClients: [{podSelector: {matchLabels: {app: curator}}}]
redis:
  address: a:26379,b:26379
  primary: main
  database: 3
  username: zklease
  passwordSecret: redis-login
  sentinelPasswordSecret: sentinel-login
  tls: {enabled: true, caSecret: redis-authority}
