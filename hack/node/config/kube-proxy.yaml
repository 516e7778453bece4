apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
clusterCIDR: "@POD_RANGE@"
clientConnection:
  kubeconfig: "@STATE@/super-admin.conf"
# Zeros leave the host's settings as they are.
oomScoreAdj: 0
conntrack:
  maxPerCore: 0
  tcpCloseWaitTimeout: 0s
  tcpEstablishedTimeout: 0s
