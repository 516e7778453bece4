{{- if not .Values.externalZooKeeper.connect -}}
apiVersion: v1
kind: ConfigMap
metadata:
  # An upgrade to another size fails, and must not leave that size's settings to the old members.
  name: zklease-zookeeper-size-{{ .Values.zookeeper.replicas }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "zklease.labels" "zookeeper" | nindent 4 }}
data:
  zoo.cfg: |
    dataDir=/data
    clientPort=2181
    tickTime=2000
    initLimit=10
    syncLimit=5
    maxSessionTimeout=60000
    autopurge.purgeInterval=1
    admin.enableServer=false
    4lw.commands.whitelist=srvr
    {{- if gt (int .Values.zookeeper.replicas) 1 }}
    quorumListenOnAllIPs=true
    quorum.auth.enableSasl=true
    quorum.auth.learnerRequireSasl=true
    quorum.auth.serverRequireSasl=true
    {{- range until (int .Values.zookeeper.replicas) }}
    server.{{ add1 . }}=zklease-zookeeper-{{ . }}.zklease-zookeeper:2888:3888
    {{- end }}
    {{- end }}
  # A member comes back at a new address, which the JVM would not look up for half a minute.
  java.security: |
    networkaddress.cache.ttl=1
    networkaddress.cache.negative.ttl=0
  start.sh: |
    echo $((${HOSTNAME##*-} + 1)) >/data/myid
    exec zkServer.sh start-foreground /config/zoo.cfg
  # Succeeds if the server's status matches $1.
  status.sh: |
    exec 3<>/dev/tcp/127.0.0.1/2181
    echo srvr >&3
    grep -q "$1" <&3
{{- end }}
