package interop

import "testing"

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
		p.awaitQueue(t, 0, 0)
	})
}
