apiVersion: v1
kind: Service
metadata: {name: existing}
spec:
  selector: {app: existing}
  ports: [{port: 2281}]
---
apiVersion: v1
kind: Pod
metadata:
  name: existing
  labels: {app: existing}
spec:
  containers:
    - name: zookeeper
      image: docker.io/library/zookeeper:3.9.4
      command:
        - bash
        - -ec
        - |
          cat >/tmp/zoo.cfg <<END
          dataDir=/tmp/data
          tickTime=2000
          admin.enableServer=false
          serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
          clientPortAddress=127.0.0.1
          clientPort=2181
          secureClientPort=2281
          ssl.clientAuth=need
          ssl.hostnameVerification=false
          ssl.keyStore.location=/tls/server.pem
          ssl.trustStore.location=/tls/clients.pem
          END
          exec zkServer.sh start-foreground /tmp/zoo.cfg
      env: [{name: JMXDISABLE, value: "true"}]
      readinessProbe:
        tcpSocket: {port: 2281}
        periodSeconds: 1
      volumeMounts: [{name: tls, mountPath: /tls}]
  volumes: [{name: tls, secret: {secretName: server}}]
