package ensemble

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

func TestWhatRealServersShow(t *testing.T) {
	const least = 15*time.Second - 3*1500*time.Millisecond - 200*time.Millisecond
	for name, test := range map[string]struct {
		options testbed.ZooKeeperOptions
		want    Settings
	}{
		"the chart's": {
			testbed.ZooKeeperOptions{Bundled: true},
			Settings{tick: 500 * time.Millisecond, leaderSilence: 3 * time.Second, leastValidity: least},
		},
		"a long tick, and no conf": {
			testbed.ZooKeeperOptions{Nodes: 3, Tick: 4 * time.Second, Settings: []string{"4lw.commands.whitelist=srvr"}},
			Settings{tick: 4 * time.Second, silenceHidden: true, leastValidity: least - 4500*time.Millisecond},
		},
		"alone, without ACLs": {
			testbed.ZooKeeperOptions{Settings: []string{"skipACL=yes"}},
			Settings{SkipsACLs: true, tick: 200 * time.Millisecond, leastValidity: least},
		},
	} {
		t.Run(name, func(t *testing.T) {
			z := testbed.NewZooKeeper(t, test.options)
			testbed.Must(t, z.Session(t).Ensure(zkformat.Root, zk.DigestACL(zk.PermAll, "operator", "password"), nil))
			// One server that is down hides nothing.
			absent, err := testbed.FreeAddr()
			testbed.Must(t, err)
			got, err := Examine(t.Context(), zksession.Config{Connect: absent + "," + z.ConnectString(), TickTime: 2 * time.Second, Timeout: 15 * time.Second})
			testbed.Must(t, err)
			if test.want.statedTick, test.want.oldVersion = 2*time.Second, got.oldVersion; got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}
