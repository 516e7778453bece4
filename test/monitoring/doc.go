// Package monitoring holds the alert rules, the dashboard and docs/metrics.md against the metrics that the programs really serve.
package monitoring
