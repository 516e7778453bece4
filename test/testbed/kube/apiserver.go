// Package kube adds Kubernetes to the test bed: a real API server with zklease's resource, and the
// whole stack of ZooKeeper, API server, operator and sidecars.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// APIServer is a real kube-apiserver and etcd, with no node and no built-in controller.
type APIServer struct {
	// Config, Client and the file Kubeconfig are an administrator's. Client has no cache.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// Environment can add users, among other things.
	Environment *envtest.Environment

	dir string
}

// StartAPIServer starts an API server with config/crd installed. A test that wants
// controller-runtime's log sets its logger first.
func StartAPIServer() (*APIServer, error) { return startAPIServer("") }

func startAPIServer(crds string) (*APIServer, error) {
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "zklease-kubernetes-")
	if err != nil {
		return nil, err
	}
	a := &APIServer{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := a.start(crds); err != nil {
		a.Close()
		return nil, fmt.Errorf("starting the API server: %w", err)
	}
	return a, nil
}

// NewAPIServer is StartAPIServer for the length of a test.
func NewAPIServer(t testing.TB) *APIServer {
	t.Helper()
	a, err := StartAPIServer()
	testbed.Must(t, err)
	t.Cleanup(a.Close)
	return a
}

func (a *APIServer) start(crds string) error {
	current, err := currentCRDs()
	if err != nil {
		return err
	}
	etcd, etcdErr := a.tethered("etcd")
	apiServer, apiServerErr := a.tethered("kube-apiserver")
	if err := errors.Join(etcdErr, apiServerErr); err != nil {
		return err
	}
	scheme := apiruntime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	a.Environment = &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{Etcd: &envtest.Etcd{Path: etcd}, APIServer: &envtest.APIServer{Path: apiServer}},
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        []string{cmp.Or(crds, current)},
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: testbed.Patience},
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: 2 * testbed.Patience,
	}
	// Without this it would look for a default route, which a sandbox may lack.
	a.Environment.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	if a.Config, err = a.Environment.Start(); err != nil {
		return err
	}
	if a.Client, err = client.NewWithWatch(a.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	return os.WriteFile(a.Kubeconfig, a.Environment.KubeConfig, 0o600)
}

func currentCRDs() (string, error) {
	root, err := testbed.Root()
	return filepath.Join(root, "config", "crd"), err
}

// UpdateCRDs applies config/crd over whatever the server was started with.
func (a *APIServer) UpdateCRDs() error {
	current, err := currentCRDs()
	if err == nil {
		_, err = envtest.InstallCRDs(a.Config, envtest.CRDInstallOptions{Paths: []string{current}, MaxTime: testbed.Patience})
	}
	return err
}

// tethered returns a program that runs a tool so that it dies with this process. Envtest takes no
// process attributes, hence the script.
func (a *APIServer) tethered(name string) (string, error) {
	tool, err := testbed.Tool("bin/" + name)
	if err != nil || runtime.GOOS != "linux" {
		return tool, err
	}
	script := filepath.Join(a.dir, name)
	return script, errors.Join(
		os.Symlink(tool, script+".real"),
		testbed.WriteExecutable(script, "#!/bin/sh\nexec setpriv --pdeathsig KILL \"$0.real\" \"$@\"\n"),
	)
}

// EnsureNamespace creates a namespace unless it exists.
func (a *APIServer) EnsureNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(a.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// Close stops the servers and deletes their files.
func (a *APIServer) Close() {
	if a.Environment != nil {
		_ = a.Environment.Stop() // What does not stop in time is killed.
	}
	_ = os.RemoveAll(a.dir)
}
