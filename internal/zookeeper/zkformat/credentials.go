package zkformat

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/go-zookeeper/zk"
)

// PermContend is what a sidecar needs on a lock's nodes: all but changing their ACLs.
const PermContend = zk.PermAll &^ zk.PermAdmin

// OperatorCredentials derives the operator's digest "user:password" from the master key.
func OperatorCredentials(key []byte) string { return credentials(key, "zklease-operator") }

// NamespaceCredentials derives the digest "user:password" that a namespace's sidecars share.
func NamespaceCredentials(key []byte, namespace string) string {
	return credentials(key, "zklease-namespace-"+namespace)
}

func credentials(key []byte, user string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(user))
	return user + ":" + hex.EncodeToString(mac.Sum(nil))
}

// Allow is the ACL entry that gives permissions to whoever has the credentials.
func Allow(credentials string, permissions int32) zk.ACL {
	user, password, _ := strings.Cut(credentials, ":")
	return zk.DigestACL(permissions, user, password)[0]
}
