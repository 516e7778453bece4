# Generated from charts/zklease/templates/webhook.yaml by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: Service
metadata:
  name: zklease-webhook
  namespace: "zklease-system"
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: operator
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zklease-webhook
  labels:
    app.kubernetes.io/name: zklease
    app.kubernetes.io/component: webhook
webhooks:
  - name: inject.zklease.dev
    admissionReviewVersions: [v1]
    # The operator writes caBundle.
    clientConfig:
      service: {name: zklease-webhook, namespace: "zklease-system", path: /inject}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # Values such as "yes" come here too, and are refused with the right spelling.
    objectSelector:
      matchExpressions:
        - {key: zklease.dev/inject, operator: Exists}
        - {key: zklease.dev/inject, operator: NotIn, values: ["false"]}
    failurePolicy: Fail
    # Containers that later webhooks add get the variables and the CLI as well.
    reinvocationPolicy: IfNeeded
    sideEffects: NoneOnDryRun
