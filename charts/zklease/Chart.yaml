apiVersion: v2
name: zklease
description: Distributed locks for Kubernetes pods, on ZooKeeper
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars, and the preStop sleep of an image that has no shell.
kubeVersion: ">=1.30.0-0"
keywords: [lock, mutex, semaphore, zookeeper]
sources: [https://github.com/zklease/zklease]
