// Command etcdserver runs one member of an etcd cluster with default settings until it is killed.
//
//	etcdserver DIR NAME CLIENT_ADDR PEER_ADDR NAME=PEER_URL,...
package main

import (
	"log"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	member := embed.NewConfig()
	member.Dir, member.Name, member.InitialCluster, member.LogLevel = os.Args[1], os.Args[2], os.Args[5], "error"
	client, peer := []url.URL{{Scheme: "http", Host: os.Args[3]}}, []url.URL{{Scheme: "http", Host: os.Args[4]}}
	member.ListenClientUrls, member.AdvertiseClientUrls = client, client
	member.ListenPeerUrls, member.AdvertisePeerUrls = peer, peer
	server, err := embed.StartEtcd(member)
	if err == nil {
		err = <-server.Err()
	}
	log.Fatal(err)
}
