package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/zklease/zklease/test/testbed"
)

// startCurator starts one JVM for all of Curator's pods. Its callers are threads in there, so that
// no pipe lies between them and the lock.
func startCurator(r *rig) (driver, error) {
	jvm := exec.Command("java", "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", "/usr/share/java/curator-recipes.jar:/usr/share/java/slf4j-simple.jar", filepath.Join(r.root, "bench", "CuratorLoad.java"))
	for pod := range r.ZooKeeper.Servers {
		jvm.Args = append(jvm.Args, r.zooKeeperFor(pod))
	}
	jvm.Stderr, jvm.SysProcAttr = os.Stderr, testbed.DieWithParent()
	orders, inErr := jvm.StdinPipe()
	output, outErr := jvm.StdoutPipe()
	if err := errors.Join(inErr, outErr, r.openPeerRoot()); err != nil {
		return nil, err
	}
	if err := jvm.Start(); err != nil {
		return nil, err
	}
	r.onClose(func() error { return errors.Join(orders.Close(), jvm.Wait()) })

	tallies := json.NewDecoder(output)
	return func(s shape, t timing) (counted tally, err error) {
		_, err = fmt.Fprintf(orders, "%s %d %d %d %d %d %t %d %d %d %d\n",
			peerDir(s), s.pods, s.callers, s.hold, s.pause, max(s.rotation, 1), s.freshKeys, s.permits, s.readPercent, t.leadIn, t.window)
		if err == nil {
			err = tallies.Decode(&counted)
		}
		return counted, err
	}, nil
}
