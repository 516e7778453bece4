// Command profiled is `zklease sidecar` with the profiler on. At SIGTERM it leaves POD.cpu and
// POD.allocs in the directory --profile.
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/zklease/zklease/sidecar"
)

func main() {
	var config sidecar.Config
	config.AddFlags(pflag.CommandLine)
	dir := pflag.String("profile", ".", "directory for the profiles")
	pflag.Parse()
	config.TuneRuntime()
	if err := run(config, filepath.Join(*dir, config.Pod.Name)); err != nil {
		log.Fatal(err)
	}
}

func run(config sidecar.Config, prefix string) error {
	cpu, cpuErr := os.Create(prefix + ".cpu")
	allocs, allocsErr := os.Create(prefix + ".allocs")
	if err := errors.Join(cpuErr, allocsErr, pprof.StartCPUProfile(cpu)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	err := sidecar.Run(ctx, config, slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	pprof.StopCPUProfile()
	return errors.Join(err, pprof.Lookup("allocs").WriteTo(allocs, 0), cpu.Close(), allocs.Close())
}
