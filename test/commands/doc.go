// Package commands tests the client commands and `zklease dev` as the real program, with real processes under it.
package commands
