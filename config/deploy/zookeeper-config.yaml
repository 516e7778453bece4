# Generated from charts/zklease/templates/zookeeper-config.yaml by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: ConfigMap
metadata:
  # An upgrade to another size fails, and must not leave that size's settings to the old members.
  name: zklease-zookeeper-size-3
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: zookeeper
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
    quorumListenOnAllIPs=true
    quorum.auth.enableSasl=true
    quorum.auth.learnerRequireSasl=true
    quorum.auth.serverRequireSasl=true
    server.1=zklease-zookeeper-0-server:2888:3888
    server.2=zklease-zookeeper-1-server:2888:3888
    server.3=zklease-zookeeper-2-server:2888:3888
  start.sh: |
    echo $((${HOSTNAME##*-} + 1)) >/data/myid
    exec zkServer.sh start-foreground /config/zoo.cfg
  # Succeeds if the server's status matches $1.
  status.sh: |
    exec 3<>/dev/tcp/127.0.0.1/2181
    echo srvr >&3
    grep -q "$1" <&3
