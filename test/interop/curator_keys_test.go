package interop

import (
	"testing"

	"github.com/zklease/zklease/test/curator"
)

func TestAKeyIsCuratorsPathBelowTheLocks(t *testing.T) {
	t.Parallel()
	forEachTwin(t, func(t *testing.T, twin twin) {
		twin.spec.Keyed = true
		p := newPlace(t).open(t, twin.spec)
		key, escaped := place{path: p.path + "/Order-42"}, place{path: p.path + "/a%2Fb%2Ecsv"}
		handOver(t, p, twin.admits, key.curator(twin.recipe), p.sidecar(podA, "key=Order-42"))
		handOver(t, p, twin.admits, p.sidecar(podA, "key=a/b.csv"), escaped.curator(twin.recipe))

		var releases []func()
		for range twin.admits {
			releases = append(releases, key.curator(twin.recipe).take(t))
		}
		p.sidecar(podA, "key=order-42").take(t)()
		for _, release := range releases {
			release()
		}
		for _, name := range []string{key.path, escaped.path, p.path + "/order-42"} {
			awaitGone(t, name)
		}
	})
}

// Both sides make and delete the key's nodes under each other's feet, and so does the server.
func TestMixedContentionOnAKeyThatComesAndGoes(t *testing.T) {
	t.Parallel()
	forEachTwin(t, func(t *testing.T, twin twin) {
		twin.spec.Keyed = true
		p := newPlace(t).open(t, twin.spec)
		key := place{path: p.path + "/k"}
		contend(t, twin.admits, user{key.curator(twin.recipe), 1}, user{p.sidecar(podA, "key=k"), 1})
		awaitGone(t, key.path)
	})
}

// The key's node is Curator's container, and the gate in it is a lasting node of ours.
func TestAKeyThatBothSidesBuiltGoes(t *testing.T) {
	t.Parallel()
	spec := semaphore
	spec.Keyed = true
	p := newPlace(t).open(t, spec)
	key := place{path: p.path + "/k"}
	release := key.curator(curator.Semaphore).take(t)
	awaitGone(t, key.path+"/locks")
	p.sidecar(podA, "key=k").take(t)()
	release()
	awaitGone(t, key.path)
}
