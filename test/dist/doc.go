// Package dist checks the ways in which users get zklease. `make distcheck` runs it.
package dist
