// Package conformance is one suite of lock semantics that every store must pass, through the
// HTTP API of several pods. To add a store, implement backend and list it in TestMain.
package conformance
