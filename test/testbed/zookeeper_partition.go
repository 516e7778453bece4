package testbed

import "bytes"

// peerLink carries the connections that one server opens to another.
type peerLink struct{ quorum, election *Proxy }

// PeerLink returns the proxy between a follower, its client, and the leader, its server.
// The ensemble must be Partitionable.
func (z *ZooKeeper) PeerLink(follower, leader *Server) *Proxy {
	return z.peers[[2]*Server{follower, leader}].quorum
}

// Isolate silently drops all traffic between a server and its peers. Clients still reach it.
// The ensemble must be Partitionable.
func (z *ZooKeeper) Isolate(s *Server) {
	if z.peers == nil {
		panic("testbed: Isolate needs a Partitionable ensemble")
	}
	for ends, l := range z.peers {
		if ends[0] == s || ends[1] == s {
			l.quorum.Drop()
			l.election.Drop()
		}
	}
}

// Depose isolates the leader, and lets its followers know at once. They elect another while it
// still believes that it leads.
func (z *ZooKeeper) Depose(leader *Server) {
	z.Isolate(leader)
	for ends, l := range z.peers {
		if ends[1] == leader {
			l.quorum.closeClients()
		}
	}
}

// Heal ends every fault between the servers.
func (z *ZooKeeper) Heal() {
	for _, l := range z.peers {
		l.quorum.Heal()
		l.election.Heal()
	}
}

func (z *ZooKeeper) startPeerProxies() error {
	electionAddrs := map[[2]*Server]string{}
	for _, from := range z.Servers {
		for _, to := range z.Servers {
			if from == to {
				continue
			}
			addr, err := FreeAddr()
			if err != nil {
				return err
			}
			electionAddrs[[2]*Server{from, to}] = addr
		}
	}
	z.peers = map[[2]*Server]peerLink{}
	for ends, addr := range electionAddrs {
		from, to := ends[0], ends[1]
		// A server opens an election connection by naming the address to call it back on, which
		// would bypass the proxy for the way back. The two addresses have the same length.
		direct, proxied := []byte(from.electionAddr), []byte(electionAddrs[[2]*Server{to, from}])
		election, err := startProxy(addr, to.electionAddr, func(data []byte) []byte {
			if bytes.HasPrefix(data, electionGreeting) {
				return bytes.Replace(data, direct, proxied, 1)
			}
			return data
		})
		if err != nil {
			return err
		}
		quorum, err := StartProxy(to.quorumAddr)
		if err != nil {
			election.Close()
			return err
		}
		// A follower often calls a new leader before that listens, and then tries again. Having been
		// accepted by a proxy it would not, and the leader would wait out initLimit for it.
		quorum.redials.Store(4)
		z.peers[ends] = peerLink{quorum: quorum, election: election}
	}
	return nil
}

// electionGreeting starts the first message of an election connection: a negative version number.
var electionGreeting = []byte{0xff, 0xff, 0xff, 0xff}
