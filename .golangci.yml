version: "2"

run:
  build-tags: [e2e]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/zklease/zklease]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - gocognit
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true

    # The layers, lowest first. Each may import only what it lists of this module. Tests may reach further.
    depguard:
      rules:
        bottom:
          files: ["${base-path}/api/**", "${base-path}/internal/lock/*", "${base-path}/internal/timing/*", "${base-path}/internal/envflag/*", "${base-path}/internal/version/*", "${base-path}/sidecar/client/*", "!$test"]
          list-mode: lax
          deny: &upward [{pkg: github.com/zklease/zklease, desc: "every import runs down: see docs/architecture.md"}]
        session:
          files: ["${base-path}/internal/zookeeper/zksession/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/internal/timing
          deny: *upward
        on-the-vocabulary:
          files: ["${base-path}/internal/zookeeper/zkformat/*", "${base-path}/internal/store/memstore/*", "${base-path}/internal/store/redisstore/*", "${base-path}/sidecar/budget/*", "${base-path}/sidecar/turns/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/internal/lock
            - github.com/zklease/zklease/internal/timing
          deny: *upward
        on-zookeeper:
          files: ["${base-path}/internal/zookeeper/zktree/*", "${base-path}/internal/store/zkstore/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/internal/lock
            - github.com/zklease/zklease/internal/timing
            - github.com/zklease/zklease/internal/zookeeper
          deny: *upward
        requests:
          files: ["${base-path}/sidecar/lease/*", "${base-path}/sidecar/httpapi/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/internal/lock
            - github.com/zklease/zklease/internal/timing
            - github.com/zklease/zklease/sidecar/budget
            - github.com/zklease/zklease/sidecar/lease
          deny: *upward
        sidecar:
          files: ["${base-path}/sidecar/**", "${base-path}/cmd/zklease/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/internal
            - github.com/zklease/zklease/sidecar
            - github.com/zklease/zklease/cmd/zklease/internal
          deny: *upward
        operator-parts:
          files: ["${base-path}/controllers/report/*", "${base-path}/controllers/schedule/*", "${base-path}/controllers/state/*", "${base-path}/controllers/certs/*", "${base-path}/controllers/ensemble/*", "${base-path}/controllers/zkadmin/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/api
            - github.com/zklease/zklease/internal
            - github.com/zklease/zklease/controllers/report
          deny: *upward
        operator-services:
          files: ["${base-path}/controllers/takeover/*", "${base-path}/controllers/backend/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/api
            - github.com/zklease/zklease/internal
            - github.com/zklease/zklease/controllers/report
            - github.com/zklease/zklease/controllers/schedule
            - github.com/zklease/zklease/controllers/state
            - github.com/zklease/zklease/controllers/ensemble
            - github.com/zklease/zklease/controllers/zkadmin
          deny: *upward
        operator:
          files: ["${base-path}/controllers/**", "${base-path}/cmd/zklease-operator/*", "${base-path}/cmd/kubectl-zklease/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/zklease/zklease/api
            - github.com/zklease/zklease/internal
            - github.com/zklease/zklease/controllers
            - github.com/zklease/zklease/cmd/kubectl-zklease/internal
          deny: *upward

        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: strict
          allow: [$gostd, k8s.io/apimachinery]
        vocabulary:
          files: ["${base-path}/internal/lock/*", "!$test"]
          list-mode: strict
          allow: [$gostd]
        no-kubernetes:
          files: ["${base-path}/sidecar/**", "${base-path}/internal/**", "${base-path}/cmd/zklease/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: "the sidecar needs no Kubernetes rights, and stays small"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: "the sidecar needs no Kubernetes rights, and stays small"}
        no-http:
          files: ["${base-path}/sidecar/lease/*", "${base-path}/sidecar/turns/*", "!$test"]
          deny: [{pkg: net/http, desc: leases know no HTTP}]

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [revive]
        text: "^exported: exported method .* should have comment"

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
