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
    # Followers give a silent leader 3 s, which leaves a lease time to outlast the election.
    # Sidecars count on a tick of 2 s all the same, and so send a third of the heartbeats.
    tickTime=500
    syncLimit=6
    initLimit=40
    # An election that finds no quorum would otherwise back off to a minute.
    fastleader.maxNotificationInterval=1000
    maxSessionTimeout=60000
    # Some clusters give all of a node's pods one address on their way to a Service.
    maxClientCnxns=300
    # The end of a session is one record of all its nodes, and by default a server cannot read one
    # over 2 MiB, or start again after it (ZOOKEEPER-4306). Requests stay limited to 1 MiB.
    jute.maxbuffer.extrasize=67108864
    autopurge.purgeInterval=1
    admin.enableServer=false
    4lw.commands.whitelist=srvr,conf
    {{- if gt (int .Values.zookeeper.replicas) 1 }}
    quorumListenOnAllIPs=true
    quorum.auth.enableSasl=true
    quorum.auth.learnerRequireSasl=true
    quorum.auth.serverRequireSasl=true
    {{- range until (int .Values.zookeeper.replicas) }}
    server.{{ add1 . }}=zklease-zookeeper-{{ . }}-server:2888:3888
    {{- end }}
    {{- end }}
  start.sh: |
    echo $((${HOSTNAME##*-} + 1)) >/data/myid
    exec zkServer.sh start-foreground /config/zoo.cfg
  # Succeeds if the server's status matches $1.
  status.sh: |
    exec 3<>/dev/tcp/127.0.0.1/2181
    echo srvr >&3
    grep -q "$1" <&3
{{- end }}
