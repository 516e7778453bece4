apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509:
    clientCAFile: "@STATE@/pki/ca.crt"
volumePluginDir: /var/lib/kubelet/plugins-volume

clusterDomain: cluster.local
clusterDNS: ["@NODE_ADDRESS@"]
resolvConf: ""

# The node is a guest: it manages neither the host's cgroups nor its kernel.
failCgroupV1: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
protectKernelDefaults: true
oomScoreAdj: 0

# A full host must not cost it pods, or images that it cannot pull again.
evictionHard:
  memory.available: "0%"
imageGCHighThresholdPercent: 100
