package curator

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/zklease/zklease/test/testbed"
)

//go:embed Driver.java
var source []byte

// jars are Debian's. The manifest of the first names Curator's other parts and ZooKeeper's client.
const jars = "/usr/share/java/curator-recipes.jar:/usr/share/java/slf4j-simple.jar"

// compiled returns the directory of the driver's classes, which all checkouts with this source share.
var compiled = sync.OnceValues(func() (string, error) {
	cache, err := testbed.Tool("")
	if err != nil {
		return "", err
	}
	classes := filepath.Join(cache, fmt.Sprintf("curator-%.8x", sha256.Sum256(source)))
	if _, err := os.Stat(classes); err == nil {
		return classes, nil
	}
	scratch, err := os.MkdirTemp(cache, "scratch.")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	file := filepath.Join(scratch, "Driver.java")
	if err := os.WriteFile(file, source, 0o600); err != nil {
		return "", err
	}
	if output, err := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-cp", jars, file).CombinedOutput(); err != nil {
		return "", fmt.Errorf("compiling the Curator driver, which needs a JDK and libcurator-recipes-java (make tools): %w\n%s", err, output)
	}
	// Another package's tests may have been quicker.
	if err := os.Rename(scratch, classes); err != nil && !os.IsExist(err) {
		return "", err
	}
	return classes, nil
})
