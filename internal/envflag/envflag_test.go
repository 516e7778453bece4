package envflag_test

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/zklease/zklease/internal/envflag"
)

func TestFlagBeatsVariableBeatsDefault(t *testing.T) {
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	pod, namespace := flags.String("pod", "", ""), flags.String("namespace", "default", "")
	timeout := flags.Duration("session-timeout", time.Second, "")
	t.Setenv("ZKLEASE_POD", "from-variable")
	t.Setenv("ZKLEASE_NAMESPACE", "")
	t.Setenv("ZKLEASE_SESSION_TIMEOUT", "9s\n")
	if err := flags.Parse([]string{"--pod=from-flag"}); err != nil {
		t.Fatal(err)
	}
	if err := envflag.Apply(flags); err != nil || *pod != "from-flag" || *namespace != "default" || *timeout != 9*time.Second {
		t.Fatalf("got %q, %q, %v and %v", *pod, *namespace, *timeout, err)
	}
}

func TestBadValueNamesItsVariable(t *testing.T) {
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.Duration("session-timeout", time.Second, "")
	t.Setenv("ZKLEASE_SESSION_TIMEOUT", "soon")
	if err := envflag.Apply(flags); err == nil || !strings.Contains(err.Error(), "ZKLEASE_SESSION_TIMEOUT") {
		t.Fatalf("got %v", err)
	}
}
