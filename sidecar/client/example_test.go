package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/zklease/zklease/sidecar/client"
)

func Example() {
	locks, err := client.New("")
	if err != nil {
		log.Fatal(err)
	}
	lease, err := locks.Acquire(context.Background(), client.Lock{Name: "db"}, client.Wait(30*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	// The context ends if the lease is lost. Release says whether it was held to the end.
	err = migrate(lease.Context(), lease.Token())
	fmt.Println(errors.Join(err, lease.Release()))
	// Output: <nil>
}

func migrate(ctx context.Context, _ int64) error { return ctx.Err() }

func release(lease *client.Lease) {
	if err := lease.Release(); err != nil {
		fmt.Println("the work may have been unprotected:", err)
	}
}

func ExampleWait() {
	locks, err := client.New("")
	if err != nil {
		log.Fatal(err)
	}
	for _, worker := range []string{"first", "second"} {
		lease, err := locks.Acquire(context.Background(), client.Lock{Name: "accounts", Key: "42"}, client.Wait(0))
		switch {
		case errors.Is(err, client.ErrBusy):
			fmt.Println(worker, "skips the account")
		case err != nil:
			fmt.Println(err)
		default:
			defer release(lease)
			fmt.Println(worker, "has the account")
		}
	}
	// Output:
	// first has the account
	// second skips the account
}

func ExampleClient_AcquireAll() {
	locks, err := client.New("")
	if err != nil {
		log.Fatal(err)
	}
	lease, err := locks.AcquireAll(context.Background(), []client.Lock{
		{Name: "accounts", Key: "7"}, {Name: "accounts", Key: "9"}, {Name: "config", Mode: client.Read},
	}, client.Owner("transfer"))
	if err != nil {
		log.Fatal(err)
	}
	defer release(lease)
	for _, held := range lease.Locks {
		fmt.Println(held.Name, held.Key+string(held.Mode))
	}
	// Output:
	// accounts 7
	// accounts 9
	// config read
}
