---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: distributedlocks.zklease.dev
spec:
  group: zklease.dev
  names:
    kind: DistributedLock
    listKind: DistributedLockList
    plural: distributedlocks
    shortNames:
    - dlock
    singular: distributedlock
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.permits
      name: Permits
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.holder
      name: Holder
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.path
      name: Path
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: DistributedLock declares a lock that pods take through their
          zklease sidecar.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default:
              backend: ZooKeeper
              type: Mutex
            description: Spec says what kind of lock this is. Empty or absent, it
              is a mutex.
            properties:
              access:
                description: |-
                  Access is Namespace (if absent), for this namespace and those in sharedWith alone, or
                  Open, for any ZooKeeper client. It cannot change.
                enum:
                - Namespace
                - Open
                type: string
              backend:
                default: ZooKeeper
                description: |-
                  Backend is ZooKeeper, or Redis, which is quicker for many short, unrelated locks and
                  can grant one twice when it fails over. It cannot change.
                enum:
                - ZooKeeper
                - Redis
                type: string
                x-kubernetes-validations:
                - message: 'backend cannot change: delete the lock and create it again'
                  rule: self == oldSelf
              fairness:
                default: Batched
                description: |-
                  Fairness is Batched, where a pod's back-to-back callers may share its place in the
                  queue for up to 50 ms, or Strict, where every caller queues for itself.
                enum:
                - Batched
                - Strict
                type: string
              keyed:
                description: |-
                  Keyed makes this resource stand for one lock a key, such as an order or a tenant.
                  It cannot change.
                type: boolean
              path:
                description: |-
                  Path is where the lock lives in ZooKeeper. Set it only to share the lock with other
                  ZooKeeper clients, such as Curator. It cannot change.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: 'write path like /curator/lock: begin it with a slash,
                    and neither double a slash nor end with one'
                  rule: self.matches('^(/[^/]+)+$')
                - message: 'ZooKeeper has no relative paths: remove the . or .. from
                    path'
                  rule: '!self.matches(''/[.][.]?(/|$)'')'
                - message: 'ZooKeeper refuses line breaks, control characters and
                    emoji: remove them from path'
                  rule: '!self.matches(r''[\x{0}-\x{1f}\x{7f}-\x{9f}\x{e000}-\x{f8ff}\x{fff0}-\x{10ffff}]'')'
              permits:
                description: |-
                  Permits is how many permits of a Semaphore may be held at once. Growing it wakes
                  waiters, shrinking it evicts no one, and 0 pauses the lock.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              sharedWith:
                description: SharedWith lists other namespaces whose pods may use
                  this lock.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: list each namespace by its name, in lower case and without
                      wildcards
                    rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              type:
                default: Mutex
                description: Type is the kind of lock. It cannot change.
                enum:
                - Mutex
                - ReentrantMutex
                - ReadWrite
                - Semaphore
                type: string
                x-kubernetes-validations:
                - message: 'type cannot change: delete the lock and create it again'
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - fieldPath: .permits
              message: 'a Semaphore needs permits: set it to how many may be held
                at once'
              reason: FieldValueRequired
              rule: self.type != 'Semaphore' || has(self.permits)
            - fieldPath: .permits
              message: 'only a Semaphore has permits: set type to Semaphore, or remove
                permits'
              reason: FieldValueForbidden
              rule: self.type == 'Semaphore' || !has(self.permits)
            - fieldPath: .path
              message: 'path cannot change: delete the lock and create it again'
              reason: FieldValueForbidden
              rule: has(self.path) == has(oldSelf.path) && (!has(self.path) || self.path
                == oldSelf.path)
            - fieldPath: .keyed
              message: 'keyed cannot change: delete the lock and create it again'
              reason: FieldValueForbidden
              rule: (has(self.keyed) && self.keyed) == (has(oldSelf.keyed) && oldSelf.keyed)
            - fieldPath: .access
              message: 'access cannot change: delete the lock and create it again'
              reason: FieldValueForbidden
              rule: (has(self.access) && self.access == 'Open') == (has(oldSelf.access)
                && oldSelf.access == 'Open')
            - fieldPath: .backend
              message: 'a Redis lock is one key with one holder, so it must be a Mutex
                or a ReentrantMutex: remove backend to keep other types in ZooKeeper'
              reason: FieldValueForbidden
              rule: self.backend != 'Redis' || self.type in ['Mutex', 'ReentrantMutex']
            - fieldPath: .backend
              message: 'path and access: Open share a lock with ZooKeeper''s clients,
                who cannot see one in Redis: remove them, or backend'
              reason: FieldValueForbidden
              rule: self.backend != 'Redis' || !has(self.path) && !(has(self.access)
                && self.access == 'Open')
          status:
            default:
              observedGeneration: -1
            description: Status says whether the lock is usable, who holds it and
              who waits.
            properties:
              approximate:
                description: |-
                  Approximate means that the lock is too large to read whole. Held and Waiting are then
                  estimates, and the holders and waiters are the oldest of those that were read.
                type: boolean
              conditions:
                description: |-
                  Conditions holds Ready, which means usable, never free or held; and EnsembleSafe,
                  which says what is unsafe in ZooKeeper's settings.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ensemble:
                description: Ensemble is the connect string of the ZooKeeper servers
                  in use, or the address of Redis.
                type: string
              held:
                description: Held counts the holders; on a Semaphore, the permits
                  that they hold.
                format: int32
                type: integer
              holder:
                description: Holder names the oldest holder, and says how many more
                  there are.
                type: string
              holders:
                description: Holders lists the oldest holders.
                items:
                  description: Contender is a holder or a waiter.
                  properties:
                    foreign:
                      description: Foreign marks a ZooKeeper client that is not a
                        zklease sidecar, such as Curator.
                      type: boolean
                    key:
                      description: Key is the key, on a keyed lock.
                      type: string
                    mode:
                      description: Mode is read or write, on a ReadWrite lock.
                      type: string
                    namespace:
                      description: Namespace is the pod's namespace, if it is not
                        the lock's.
                      type: string
                    owner:
                      description: Owner is the label that the caller gave itself.
                      type: string
                    permits:
                      description: Permits is how many permits it holds or wants,
                        on a Semaphore.
                      format: int32
                      type: integer
                    pod:
                      description: Pod is the caller's pod. A foreign client has none.
                      type: string
                    since:
                      description: Since is when it asked for the lock.
                      format: date-time
                      type: string
                    suspect:
                      description: Suspect says why this holder may be dead, although
                        that is not certain enough to free its lease.
                      type: string
                  required:
                  - since
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              operatorLease:
                description: |-
                  OperatorLease is the namespace/name of the Lease that the operator renews while it runs.
                  Once that has run out, this status is stale.
                type: string
              path:
                description: Path is the lock's full path on those servers, with any
                  chroot, or the prefix of its keys in Redis.
                type: string
              waiters:
                description: Waiters lists the oldest waiters.
                items:
                  description: Contender is a holder or a waiter.
                  properties:
                    foreign:
                      description: Foreign marks a ZooKeeper client that is not a
                        zklease sidecar, such as Curator.
                      type: boolean
                    key:
                      description: Key is the key, on a keyed lock.
                      type: string
                    mode:
                      description: Mode is read or write, on a ReadWrite lock.
                      type: string
                    namespace:
                      description: Namespace is the pod's namespace, if it is not
                        the lock's.
                      type: string
                    owner:
                      description: Owner is the label that the caller gave itself.
                      type: string
                    permits:
                      description: Permits is how many permits it holds or wants,
                        on a Semaphore.
                      format: int32
                      type: integer
                    pod:
                      description: Pod is the caller's pod. A foreign client has none.
                      type: string
                    since:
                      description: Since is when it asked for the lock.
                      format: date-time
                      type: string
                    suspect:
                      description: Suspect says why this holder may be dead, although
                        that is not certain enough to free its lease.
                      type: string
                  required:
                  - since
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              waiting:
                description: Waiting counts the waiters.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
