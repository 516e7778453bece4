# The one image of the operator and the sidecars.
image:
  # Required, such as registry.example.com/zklease. It may end in a tag or a digest.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They are added to injected pods too, so each namespace needs its own copy.
  pullSecrets: []

operator:
  # Every replica serves the webhook; one leads the rest of the work.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # Groups that may read the operator's Lease, by which kubectl zklease says that status is stale.
  # Whoever has the role view or edit on the whole cluster may already.
  leaseReaders: []

# Defaults for injected sidecars. A pod's annotations override them.
sidecar:
  # false leaves the webhook out, for clusters where every sidecar is written by hand.
  inject: true
  # How long the locks of a pod that has gone silent stay taken: 5s to 60s.
  # With another externalZooKeeper.tickTime, the least is about 2.3 ticks, and never under 2s.
  sessionTimeout: 15s
  # The port on which sidecars serve metrics to the pod network; 0 for none.
  metricsPort: 0
  # All four are set, because a ResourceQuota refuses a container that lacks one.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: 500m, memory: 256Mi}

# The bundled ensemble. It is left out when externalZooKeeper.connect is set.
zookeeper:
  # 3 or 5; or 1 for a trial, where every restart is an outage. Fixed at install.
  replicas: 3
  image: docker.io/library/zookeeper:3.9.4
  # Each member's volume. Fixed at install, and kept on uninstall.
  storage:
    size: 10Gi
    # The cluster's default if empty.
    className: ""
  # Keep the memory limit 256Mi or more above the heap.
  heap: 512m
  resources:
    requests: {cpu: 100m, memory: 768Mi}
    limits: {memory: 768Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # The image's user. Set each to null where the platform assigns them, as OpenShift does.
  podSecurityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
  networkPolicy:
    # Admits the operator and labelled pods to the client port, and only members to the rest.
    enabled: true
    # More NetworkPolicy peers for the client port, such as Curator applications.
    extraClients: []

# An ensemble that you already run. The Secrets are in the release's namespace.
externalZooKeeper:
  # host:port[,host:port...][/chroot]
  connect: ""
  # The ensemble's tickTime. If a server shows a longer one, sidecars count on that.
  tickTime: 2s
  # true uses an ensemble with skipACL=yes, on which whoever reaches it can read and free every lock.
  acceptSkipACL: false
  # The prefixes that a lock's spec.path may use.
  allowedPaths: []
  # A Secret whose key "credentials" holds digest user:password lines. Only the operator gets them.
  credentialsSecret: ""
  tls:
    # Naming either Secret turns TLS on as well.
    enabled: false
    # A Secret whose key "ca.crt" holds the servers' authorities; the public ones if empty.
    caSecret: ""
    # A kubernetes.io/tls Secret, for mutual TLS. It is copied to every namespace that has sidecars.
    clientSecret: ""

# A Redis or Valkey that you already run, for locks with backend: Redis. The Secrets are in the
# release's namespace. Every namespace that has such a lock can read what they hold.
redis:
  # host:port or, with primary, those of the sentinels, joined by commas.
  address: ""
  # The name by which the sentinels know the primary.
  primary: ""
  database: 0
  # An ACL user; the default user if empty.
  username: ""
  # Secrets whose key "password" holds the server's, and the sentinels'.
  passwordSecret: ""
  sentinelPasswordSecret: ""
  tls:
    # Naming the Secret turns TLS on as well.
    enabled: false
    # A Secret whose key "ca.crt" holds the server's authority; the public ones if empty.
    caSecret: ""

# For the Prometheus Operator: a ServiceMonitor for the operator and, with sidecar.metricsPort,
# a PodMonitor for the sidecars.
serviceMonitor:
  enabled: false
  # Labels that your Prometheus selects monitors by.
  labels: {}

# For the Prometheus Operator: files/alerts.yaml as a PrometheusRule.
alerts:
  enabled: false
  # Labels that your Prometheus selects rules by.
  labels: {}

# files/dashboard.json in a ConfigMap.
dashboard:
  enabled: false
  # Labels that your Grafana finds dashboards by.
  labels: {grafana_dashboard: "1"}
