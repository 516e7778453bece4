//go:build e2e

package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// bash runs a script in dir, with the tools on its PATH and further variables.
func bash(t *testing.T, dir, script string, variables ...string) string {
	t.Helper()
	tools, err := testbed.Tool("bin")
	testbed.Must(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", `PATH=$TOOLS:$PATH; `+script)
	cmd.Dir, cmd.Env = dir, append(append(testbed.CleanEnv(), "TOOLS="+tools), variables...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, output)
	}
	return string(output)
}

func wantIn(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%.3000s", want, text)
		}
	}
}

// mainJob has two pods count to 20 with nothing but the programs in bin, outside the checkout.
func mainJob(t *testing.T, bin string) *kube.Stack {
	stack := kube.NewStack(t, kube.StackOptions{Bin: bin})
	elsewhere := t.TempDir()
	t.Chdir(elsewhere)
	stack.Operator.Stop()
	testbed.Must(t, stack.Operator.Start())
	a, b := stack.NewSidecar(t, testbed.SidecarOptions{Pod: "pod-a"}), stack.NewSidecar(t, testbed.SidecarOptions{Pod: "pod-b"})
	wantIn(t, bash(t, elsewhere, `
		PATH=$BIN:$PATH
		echo '{apiVersion: zklease.dev/v1alpha1, kind: DistributedLock, metadata: {name: counter}}' | kubectl apply -f -
		kubectl wait --for=condition=Ready --timeout=60s dlock/counter
		echo 0 >total
		for _ in {1..10}; do
			for url in "$A" "$B"; do
				zklease run counter --quiet --url "$url" -- sh -c 'n=$(cat total); sleep 0.01; echo $((n + 1)) >total' &
			done
		done
		wait
		echo "total $(<total)"
		zklease acquire counter --url "$B" --owner last-one
		kubectl wait --for=jsonpath='{.status.holders[0].owner}'=last-one --timeout=60s dlock/counter
		kubectl zklease status counter`, "BIN="+bin, "KUBECONFIG="+stack.Kubeconfig, "A="+a.URL, "B="+b.URL), "total 20\n", "pod-b")
	return stack
}

func TestTheRelease(t *testing.T) {
	const image = "registry.example.com:5000/locks/zklease"
	release, bin := t.TempDir(), t.TempDir()
	bash(t, "../..", `hack/dist.sh "$OUT"`, "OUT="+release, "VERSION=v1.2.3-rc.1", "IMAGE="+image, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	bash(t, release, `shasum --check SHA256SUMS; tar -xzf zklease_1.2.3-rc.1_*.tar.gz -C "$BIN"; test -s "$BIN/LICENSE"`, "BIN="+bin)
	for _, program := range []string{"zklease", "zklease-operator", "kubectl-zklease"} {
		wantIn(t, bash(t, bin, "./"+program+" --version"), "1.2.3-rc.1")
	}

	stack := mainJob(t, bin)
	// The operator's own image, and the one that it gives to sidecars.
	const images = ` | grep -E '(image|value): "?[^ ]*zklease:' | tr -d '"}'`
	for _, manifests := range []string{
		"helm template zklease zklease-1.2.3-rc.1.tgz",
		"kubectl apply -f install.yaml >/dev/null; kubectl -n zklease-system get deployment zklease-operator -o yaml",
	} {
		wantIn(t, bash(t, release, manifests+images, "KUBECONFIG="+stack.Kubeconfig), "image: "+image+":1.2.3-rc.1\n", "value: "+image+":1.2.3-rc.1\n")
	}
}

func TestGoInstallFromAGitURL(t *testing.T) {
	repository, bin := t.TempDir(), t.TempDir()
	// The working tree is what is being checked, committed or not.
	bash(t, "../..", `
		go mod download
		git ls-files -z --cached --others --exclude-standard | while IFS= read -r -d '' file; do
			if [ -e "$file" ]; then printf '%s\0' "$file"; fi
		done | tar -cf - --null -T - | tar -xf - -C "$REPOSITORY"`, "REPOSITORY="+repository)
	bash(t, repository, `git init --quiet --initial-branch main; git add --all; git -c user.name=test -c user.email=test@example.com commit --quiet --message snapshot`,
		"GIT_CONFIG_GLOBAL="+os.DevNull)
	// A module cache of its own keeps the snapshot out of the user's, which serves the dependencies.
	bash(t, t.TempDir(), `GOPROXY=file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$PWD/modules go install -modcacherw github.com/zklease/zklease/cmd/...@main`,
		"GOBIN="+bin, "GONOPROXY=github.com/zklease/zklease", "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/zklease/zklease")
	mainJob(t, bin)
}
