# kubeadm only writes certificates and kubeconfigs here.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "@NODE_ADDRESS@"
nodeRegistration:
  name: node
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
# Any version: without one, kubeadm would ask the internet.
kubernetesVersion: v1.34.0
encryptionAlgorithm: ECDSA-P256
certificatesDir: "@STATE@/pki"
networking:
  serviceSubnet: "@SERVICE_RANGE@"
