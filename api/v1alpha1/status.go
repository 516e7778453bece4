package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionReady is true while the lock is usable, whether it is free or held.
const ConditionReady = "Ready"

// The reasons of the Ready condition.
const (
	ReasonPublished            = "Published"
	ReasonZooKeeperUnavailable = "ZooKeeperUnavailable"
	ReasonForeignRoot          = "ForeignRoot"
	ReasonRecovering           = "Recovering"
	ReasonPathConflict         = "PathConflict"
	ReasonPathNotAllowed       = "PathNotAllowed"
	ReasonAccessRequired       = "AccessRequired"
	ReasonForeignData          = "ForeignData"
	ReasonAccessMismatch       = "AccessMismatch"
	ReasonPredecessorHeld      = "PredecessorHeld"
	ReasonDeleting             = "Deleting"
	ReasonRedisNotConfigured   = "RedisNotConfigured"
	ReasonRedisUnsuitable      = "RedisUnsuitable"
	ReasonRedisUnavailable     = "RedisUnavailable"
)

// ConditionEnsembleSafe is false if a setting of ZooKeeper's breaks a promise, and unknown if one that could is hidden.
const ConditionEnsembleSafe = "EnsembleSafe"

// The reasons of the EnsembleSafe condition.
const (
	ReasonExamined = "Examined"
	// ReasonACLsSkipped is a reason of Ready too, until the installer accepts it.
	ReasonACLsSkipped     = "ACLsSkipped"
	ReasonTickUnderstated = "TickUnderstated"
	ReasonSlowElection    = "SlowElection"
	ReasonOldVersion      = "OldVersion"
	ReasonSettingsHidden  = "SettingsHidden"
)

// MaxListed is how many holders, and how many waiters, a status lists.
const MaxListed = 20

// DistributedLockStatus is a sample of the lock, written at most once a second. It is for
// people and dashboards: only a sidecar can say that a caller holds the lock.
type DistributedLockStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready, which means usable, never free or held; and EnsembleSafe,
	// which says what is unsafe in ZooKeeper's settings.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Ensemble is the connect string of the ZooKeeper servers in use, or the address of Redis.
	// +optional
	Ensemble string `json:"ensemble,omitempty"`

	// Path is the lock's full path on those servers, with any chroot, or the prefix of its keys in Redis.
	// +optional
	Path string `json:"path,omitempty"`

	// OperatorLease is the namespace/name of the Lease that the operator renews while it runs.
	// Once that has run out, this status is stale.
	// +optional
	OperatorLease string `json:"operatorLease,omitempty"`

	// Held counts the holders; on a Semaphore, the permits that they hold.
	// +optional
	Held int32 `json:"held"`

	// Waiting counts the waiters.
	// +optional
	Waiting int32 `json:"waiting"`

	// Approximate means that the lock is too large to read whole. Held and Waiting are then
	// estimates, and the holders and waiters are the oldest of those that were read.
	// +optional
	Approximate bool `json:"approximate,omitempty"`

	// Holder names the oldest holder, and says how many more there are.
	// +optional
	Holder string `json:"holder,omitempty"`

	// Holders lists the oldest holders.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Holders []Contender `json:"holders,omitempty"`

	// Waiters lists the oldest waiters.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Waiters []Contender `json:"waiters,omitempty"`
}

// Contender is a holder or a waiter.
type Contender struct {
	// Pod is the caller's pod. A foreign client has none.
	// +optional
	Pod string `json:"pod,omitempty"`

	// Namespace is the pod's namespace, if it is not the lock's.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Owner is the label that the caller gave itself.
	// +optional
	Owner string `json:"owner,omitempty"`

	// Key is the key, on a keyed lock.
	// +optional
	Key string `json:"key,omitempty"`

	// Mode is read or write, on a ReadWrite lock.
	// +optional
	Mode string `json:"mode,omitempty"`

	// Permits is how many permits it holds or wants, on a Semaphore.
	// +optional
	Permits int32 `json:"permits,omitempty"`

	// Since is when it asked for the lock.
	Since metav1.Time `json:"since"`

	// Foreign marks a ZooKeeper client that is not a zklease sidecar, such as Curator.
	// +optional
	Foreign bool `json:"foreign,omitempty"`

	// Suspect says why this holder may be dead, although that is not certain enough to free its lease.
	// +optional
	Suspect string `json:"suspect,omitempty"`
}

// Who names the contender in a few words.
func (c Contender) Who() string {
	switch {
	case c.Foreign && c.Owner != "":
		return "foreign:" + c.Owner
	case c.Foreign:
		return "foreign"
	case c.Namespace != "":
		return c.Namespace + "/" + c.Pod
	}
	return c.Pod
}
