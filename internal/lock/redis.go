package lock

// Redis says how to reach a Redis or Valkey. It is part of a lock's definition, so all of the
// lock's users agree on the server, and no one else learns its password. The JSON form is stored.
type Redis struct {
	// Addresses is one host:port or, with Primary, those of the sentinels, joined by commas.
	Addresses string `json:"addresses"`
	// Primary is the name by which the sentinels know the server.
	Primary          string `json:"primary,omitempty"`
	Database         int    `json:"database,omitempty"`
	Username         string `json:"username,omitempty"`
	Password         string `json:"password,omitempty"`
	SentinelPassword string `json:"sentinelPassword,omitempty"`
	TLS              bool   `json:"tls,omitempty"`
	// Authorities is PEM. Without it, TLS trusts the system's.
	Authorities string `json:"authorities,omitempty"`
}

// String names the server, and keeps its passwords out of messages.
func (r Redis) String() string {
	if r.Primary != "" {
		return "Redis " + r.Primary + " of the sentinels " + r.Addresses
	}
	return "Redis at " + r.Addresses
}
