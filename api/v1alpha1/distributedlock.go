package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Finalizer keeps a deleted lock visible for as long as it has holders.
const Finalizer = "zklease.dev/holders"

// DistributedLock declares a lock that pods take through their zklease sidecar.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=dlock
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name=Permits,type=integer,JSONPath=`.spec.permits`
// +kubebuilder:printcolumn:name=Held,type=integer,JSONPath=`.status.held`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name=Holder,type=string,JSONPath=`.status.holder`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Path,type=string,JSONPath=`.status.path`,priority=1
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`,priority=1
type DistributedLock struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what kind of lock this is. Empty or absent, it is a mutex.
	// +kubebuilder:default={type: Mutex, backend: ZooKeeper}
	// +optional
	Spec DistributedLockSpec `json:"spec,omitzero"`

	// Status says whether the lock is usable, who holds it and who waits.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status DistributedLockStatus `json:"status,omitzero"`
}

// DistributedLockList is a list of locks.
//
// +kubebuilder:object:root=true
type DistributedLockList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DistributedLock `json:"items"`
}

// LockType is a kind of lock.
//
// +kubebuilder:validation:Enum=Mutex;ReentrantMutex;ReadWrite;Semaphore
type LockType string

// The kinds of lock.
const (
	Mutex          LockType = "Mutex"
	ReentrantMutex LockType = "ReentrantMutex"
	ReadWrite      LockType = "ReadWrite"
	Semaphore      LockType = "Semaphore"
)

// Access says which ZooKeeper clients may contend for a lock.
//
// +kubebuilder:validation:Enum=Namespace;Open
type Access string

// The kinds of access.
const (
	AccessNamespace Access = "Namespace"
	AccessOpen      Access = "Open"
)

// Fairness says how strictly callers are served in order of arrival.
//
// +kubebuilder:validation:Enum=Batched;Strict
type Fairness string

// The kinds of fairness.
const (
	FairnessBatched Fairness = "Batched"
	FairnessStrict  Fairness = "Strict"
)

// Backend is the store that keeps a lock's holders and waiters.
//
// +kubebuilder:validation:Enum=ZooKeeper;Redis
type Backend string

// The stores.
const (
	BackendZooKeeper Backend = "ZooKeeper"
	BackendRedis     Backend = "Redis"
)

// DistributedLockSpec says what kind of lock this is and who may use it.
//
// +kubebuilder:validation:XValidation:rule="self.type != 'Semaphore' || has(self.permits)",message="a Semaphore needs permits: set it to how many may be held at once",fieldPath=".permits",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule="self.type == 'Semaphore' || !has(self.permits)",message="only a Semaphore has permits: set type to Semaphore, or remove permits",fieldPath=".permits",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule="has(self.path) == has(oldSelf.path) && (!has(self.path) || self.path == oldSelf.path)",message="path cannot change: delete the lock and create it again",fieldPath=".path",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule="(has(self.keyed) && self.keyed) == (has(oldSelf.keyed) && oldSelf.keyed)",message="keyed cannot change: delete the lock and create it again",fieldPath=".keyed",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule="(has(self.access) && self.access == 'Open') == (has(oldSelf.access) && oldSelf.access == 'Open')",message="access cannot change: delete the lock and create it again",fieldPath=".access",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule="self.backend != 'Redis' || self.type in ['Mutex', 'ReentrantMutex']",message="a Redis lock is one key with one holder, so it must be a Mutex or a ReentrantMutex: remove backend to keep other types in ZooKeeper",fieldPath=".backend",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule="self.backend != 'Redis' || !has(self.path) && !(has(self.access) && self.access == 'Open')",message="path and access: Open share a lock with ZooKeeper's clients, who cannot see one in Redis: remove them, or backend",fieldPath=".backend",reason=FieldValueForbidden
type DistributedLockSpec struct {
	// Type is the kind of lock. It cannot change.
	// +kubebuilder:default=Mutex
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="type cannot change: delete the lock and create it again"
	// +optional
	Type LockType `json:"type,omitempty"`

	// Permits is how many permits of a Semaphore may be held at once. Growing it wakes
	// waiters, shrinking it evicts no one, and 0 pauses the lock.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +optional
	Permits *int32 `json:"permits,omitempty"`

	// Path is where the lock lives in ZooKeeper. Set it only to share the lock with other
	// ZooKeeper clients, such as Curator. It cannot change.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/[^/]+)+$')",message="write path like /curator/lock: begin it with a slash, and neither double a slash nor end with one"
	// +kubebuilder:validation:XValidation:rule="!self.matches('/[.][.]?(/|$)')",message="ZooKeeper has no relative paths: remove the . or .. from path"
	// +kubebuilder:validation:XValidation:rule="!self.matches(r'[\\x{0}-\\x{1f}\\x{7f}-\\x{9f}\\x{e000}-\\x{f8ff}\\x{fff0}-\\x{10ffff}]')",message="ZooKeeper refuses line breaks, control characters and emoji: remove them from path"
	// +optional
	Path string `json:"path,omitempty"`

	// Keyed makes this resource stand for one lock a key, such as an order or a tenant.
	// It cannot change.
	// +optional
	Keyed bool `json:"keyed,omitempty"`

	// Access is Namespace (if absent), for this namespace and those in sharedWith alone, or
	// Open, for any ZooKeeper client. It cannot change.
	// +optional
	Access Access `json:"access,omitempty"`

	// SharedWith lists other namespaces whose pods may use this lock.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="list each namespace by its name, in lower case and without wildcards"
	// +optional
	SharedWith []string `json:"sharedWith,omitempty"`

	// Fairness is Batched, where a pod's back-to-back callers may share its place in the
	// queue for up to 50 ms, or Strict, where every caller queues for itself.
	// +kubebuilder:default=Batched
	// +optional
	Fairness Fairness `json:"fairness,omitempty"`

	// Backend is ZooKeeper, or Redis, which is quicker for many short, unrelated locks and
	// can grant one twice when it fails over. It cannot change.
	// +kubebuilder:default=ZooKeeper
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="backend cannot change: delete the lock and create it again"
	// +optional
	Backend Backend `json:"backend,omitempty"`
}
