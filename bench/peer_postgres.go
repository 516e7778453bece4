package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/zklease/zklease/test/testbed"
)

// startPostgres starts one server with default settings, so with fsync. It has no replica.
func startPostgres(r *rig) (driver, error) {
	initdb, err := testbed.Tool("bin/initdb")
	if err != nil {
		return nil, err
	}
	addr, addrErr := testbed.FreeAddr()
	host, port, _ := net.SplitHostPort(addr)
	dir, dirErr := os.MkdirTemp("", "zklease-postgres-")
	if err := errors.Join(addrErr, dirErr); err != nil {
		return nil, err
	}
	r.onClose(func() error { return os.RemoveAll(dir) })
	// The cache may be closed to the user that the server runs as.
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	var asUser []string
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		asUser = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep"}
		if err := os.Chown(dir, 65534, 65534); err != nil {
			return nil, err
		}
	}
	initialize := slices.Concat(asUser, []string{initdb, "--no-sync", "--auth=trust", "--username=bench", dir})
	if err := execute(exec.Command(initialize[0], initialize[1:]...)); err != nil {
		return nil, err
	}

	ctx, url := context.Background(), "postgres://bench@"+r.reach(addr)+"/postgres?sslmode=disable"
	server := &testbed.Process{
		Command: slices.Concat(asUser, []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", host, "-p", port, "-k", dir}),
		Log:     filepath.Join(r.scratch, "postgres.log"),
		Ready: func() error {
			conn, err := pgx.Connect(ctx, url)
			if err != nil {
				return err
			}
			_, err = conn.Exec(ctx, "CREATE TABLE locks (name text PRIMARY KEY)")
			return errors.Join(err, conn.Close(ctx))
		},
	}
	r.onClose(func() error { server.Stop(); return nil })
	return drive(func(s shape, _ int) (locker, error) {
		// A row lock lasts for a transaction, so each caller needs its own connection.
		conn, err := pgx.Connect(ctx, url)
		return &postgresLocker{conn: conn, shape: s}, err
	}), server.Start()
}

type postgresLocker struct {
	conn  *pgx.Conn
	shape shape
}

// acquire takes one round trip. A row that is new is locked by inserting it, and any other by
// the conflict, which the false condition keeps from writing a new version.
func (l *postgresLocker) acquire(n int, _ bool) (int64, error) {
	var batch pgx.Batch
	batch.Queue("BEGIN")
	batch.Queue("INSERT INTO locks VALUES ($1) ON CONFLICT (name) DO UPDATE SET name = excluded.name WHERE false", l.shape.lockName(n))
	return 0, l.conn.SendBatch(context.Background(), &batch).Close()
}

func (l *postgresLocker) release() error {
	_, err := l.conn.Exec(context.Background(), "COMMIT")
	return err
}

func (l *postgresLocker) Close() error { return l.conn.Close(context.Background()) }
