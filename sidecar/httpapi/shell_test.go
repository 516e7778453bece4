package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

// shell prepares a script that finds the sidecar at $api. Its environment names no proxy and no .curlrc.
func (p *pod) shell(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(p.t.Context(), testbed.Patience)
	p.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.t.TempDir(), "api=" + p.url + "/v1"}
	cmd.Stderr = new(bytes.Buffer)
	return cmd
}

func (p *pod) run(script string) string {
	p.t.Helper()
	cmd := p.shell(script)
	output, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s%s", script, err, output, cmd.Stderr)
	}
	return string(output)
}

func TestCurlAndWgetGetTheSameLease(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, command := range []string{
		`curl -fsS -X POST "$url?wait=3&mode=read&key=a%20b"`,
		`curl -fsS -d wait=3s -d mode=READ --data-urlencode 'key=a b' -d container=$ZKLEASE_CONTAINER $url`,
		`curl -fsS -d '{"wait":3,"mode":"read","key":"a b"}' $url`,
		`curl -fsS -F wait=3 -F mode=read -F 'key=a b' $url`,
		`curl -fsS --http1.0 -d 'wait=3&mode=read&key=a b' $url`,
		`echo 'wait=3&mode=read&key=a+b' | curl -fsS --data-binary @- $url`,
		`echo '{"wait":"3s","mode":"read","key":"a b"}' | curl -fsS -X POST -T - $url`,
		`busybox wget -qO- --post-data '' "$url?wait=3&mode=read&key=a+b"`,
		`busybox wget -qO- --post-data 'wait=3&mode=read&key=a+b' $url`,
		`busybox wget -qO- --post-data '{"wait":3,"mode":"read","key":"a b"}' --header 'Content-Type: application/json' $url`,
	} {
		var got answer
		testbed.Must(t, json.Unmarshal([]byte(p.run("url=$api/locks/files/acquire; "+command)), &got))
		if got.Wait != "3s" || got.Mode != "read" || got.Key != "a b" {
			t.Errorf("%s gave %+v", command, got)
		}
	}
}

func TestAScriptWaitsWorksAndReleases(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"curl": `lease=$(curl -fsS -H 'Accept: text/plain' -d wait=60s $api/locks/mutex/acquire) || exit
			trap 'curl -fsS -X POST $api/leases/$lease/release' EXIT
			curl -fsS $api/leases/$lease`,
		"wget": `lease=$(busybox wget -qO- --header 'Accept: text/plain' --post-data '' $api/locks/mutex/acquire) || exit
			busybox wget -qO- $api/leases/$lease && busybox wget -qO- --post-data '' $api/leases/$lease/release`,
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t)
			held := p.want(p.acquire("mutex", ""), 200)
			var output strings.Builder
			cmd := p.shell(script)
			cmd.Stdout = &output
			testbed.Must(t, cmd.Start())
			p.awaitOccupancy("mutex", 1, 1)
			p.release(held.ID)
			if err := cmd.Wait(); err != nil || !strings.Contains(output.String(), `"state":"held"`) {
				t.Fatalf("%v: %s%s", err, &output, cmd.Stderr)
			}
			p.want(p.acquire("mutex", "wait=0"), 200)
		})
	}
}

func TestAScriptSeesEveryFailure(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.want(p.acquire("mutex", ""), 200)
	for _, command := range []string{
		`curl -fsS -d wait=0 $api/locks/mutex/acquire`,
		`curl -fsS $api/locks/rw/acquire`,
		`curl -fsS -X POST $api/leases/$unset/release`,
		`curl -fsS $api/leases/$unset`,
	} {
		p.equal(p.run(command+"; echo $?"), "22\n")
	}
	p.equal(p.run(`busybox wget -qO- --post-data wait=0 $api/locks/mutex/acquire; echo $?`), "1\n")
}

func TestAHoldByCurl(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	start := func() (cmd *exec.Cmd, id string) {
		cmd = p.shell(`exec curl -fsSN -d hold=true $api/locks/mutex/acquire`)
		output, err := cmd.StdoutPipe()
		testbed.Must(t, err)
		testbed.Must(t, cmd.Start())
		var first answer
		testbed.Must(t, json.NewDecoder(output).Decode(&first))
		return cmd, first.ID
	}

	killed, _ := start()
	testbed.Must(t, killed.Process.Signal(syscall.SIGKILL))
	_ = killed.Wait() // It reports the signal.

	released, id := start()
	p.want(p.release(id), 204)
	testbed.Must(t, released.Wait())

	lost, id := start()
	p.revoke(id, "an admin took it")
	if lost.Wait() == nil {
		t.Error("curl succeeded although its lease was lost")
	}
}
