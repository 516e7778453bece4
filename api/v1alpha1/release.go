package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReleaseAnnotationPrefix and a unique name make an annotation of a lock
// that asks for a forced release. Its value is a ReleaseRequest in JSON. So whoever
// may edit a lock may take it from a holder, and needs no way into ZooKeeper.
const ReleaseAnnotationPrefix = "release.zklease.dev/"

// ReleaseRequest asks the operator to take a lock from a pod. The operator answers by setting Outcome.
//
// +kubebuilder:object:generate=false
type ReleaseRequest struct {
	// Pod is the holder, and Namespace is its namespace if that is not the lock's.
	Pod       string `json:"pod"`
	Namespace string `json:"namespace,omitempty"`
	// Key is required on a keyed lock.
	Key string `json:"key,omitempty"`
	// By is who asks, in their own words, for the Event.
	By string `json:"by,omitempty"`
	// Expires keeps a forgotten request from hitting a later holder. After it, the operator removes the annotation.
	Expires metav1.Time `json:"expires"`

	Outcome *ReleaseOutcome `json:"outcome,omitempty"`
}

// ReleaseOutcome is the operator's answer to a ReleaseRequest.
//
// +kubebuilder:object:generate=false
type ReleaseOutcome struct {
	// Told is true if the holder's sidecar has been sent the order.
	Told    bool   `json:"told"`
	Message string `json:"message"`
}
