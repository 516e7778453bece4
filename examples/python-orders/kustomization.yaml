resources: [orders.yaml]
configMapGenerator:
  - name: orders-code
    files: [worker.py, zklease.py]
