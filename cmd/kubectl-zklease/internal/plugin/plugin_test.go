package plugin_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/cmd/kubectl-zklease/internal/plugin"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

var stack *kube.Stack

func TestMain(m *testing.M) {
	var err error
	if stack, err = kube.StartStack(kube.StackOptions{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := stack.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// screen is a terminal that can be read while the plugin writes to it.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(text)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func execute(ctx context.Context, out *screen, input string, args ...string) {
	command := plugin.Command()
	command.SetArgs(append([]string{"--kubeconfig", stack.Kubeconfig}, args...))
	command.SetIn(strings.NewReader(input))
	command.SetOut(out)
	command.SetErr(out)
	if err := command.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(out, "error:", err)
	}
}

// kubectl returns all that the plugin prints, with any error.
func kubectl(t *testing.T, args ...string) string {
	var out screen
	execute(t.Context(), &out, "", args...)
	return out.String()
}

func match(text, pattern string) error {
	if !regexp.MustCompile(pattern).MatchString(text) {
		return fmt.Errorf("want %s in:\n%s", pattern, text)
	}
	return nil
}

func declare(t *testing.T, namespace, name string, spec v1alpha1.DistributedLockSpec) *v1alpha1.DistributedLock {
	t.Helper()
	lock, err := stack.Declare(t.Context(), namespace, name, spec)
	testbed.Must(t, err)
	return lock
}

// user returns the flag that logs in as someone who may do only the given things to one namespace's locks.
func user(t *testing.T, name, namespace string, verbs ...string) string {
	t.Helper()
	identity := metav1.ObjectMeta{Namespace: namespace, Name: name}
	testbed.Must(t, stack.Client.Create(t.Context(), &rbacv1.Role{
		ObjectMeta: identity, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"zklease.dev"}, Resources: []string{"distributedlocks"}, Verbs: verbs}},
	}))
	testbed.Must(t, stack.Client.Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: identity, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
	}))
	account, err := stack.Environment.AddUser(envtest.User{Name: name}, nil)
	testbed.Must(t, err)
	config, err := account.KubeConfig()
	testbed.Must(t, err)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	testbed.Must(t, os.WriteFile(file, config, 0o600))
	flag := "--kubeconfig=" + file
	testbed.Eventually(t, func() error { return match(kubectl(t, flag, "status", "-n", namespace), "LOCK") })
	return flag
}
