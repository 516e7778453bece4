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

    # A request flows one way: httpapi, lease, a store, the session. Tests may reach further.
    depguard:
      rules:
        api:
          files: ["**/api/v1alpha1/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, k8s.io/apimachinery]
        vocabulary:
          files: ["**/internal/lock/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        controllers:
          files: ["${base-path}/controllers/**", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease/sidecar
              desc: what the operator and the sidecar share belongs under internal/
        sidecar:
          files: ["${base-path}/sidecar/**", "${base-path}/cmd/zklease/**", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease/controllers
              desc: what the operator and the sidecar share belongs under internal/
            - pkg: k8s.io/client-go
              desc: the sidecar needs no Kubernetes rights, and stays small
            - pkg: sigs.k8s.io/controller-runtime
              desc: the sidecar needs no Kubernetes rights, and stays small
        above-the-stores:
          files: ["**/sidecar/httpapi/*.go", "**/sidecar/lease/*.go", "**/sidecar/turns/*.go", "**/sidecar/budget/*.go", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease/internal/zookeeper
              desc: reach a store through internal/lock
            - pkg: github.com/zklease/zklease/internal/store
              desc: reach a store through internal/lock
            - pkg: github.com/go-zookeeper/zk
              desc: reach a store through internal/lock
        below-http:
          files: ["**/sidecar/lease/*.go", "**/sidecar/turns/*.go", "!$test"]
          deny:
            - pkg: net/http
              desc: leases know no HTTP
            - pkg: github.com/zklease/zklease/sidecar/httpapi
              desc: leases know no HTTP
        stores:
          files: ["**/internal/store/**", "**/internal/zookeeper/**", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease/sidecar
              desc: a store does not know its callers
            - pkg: github.com/zklease/zklease/controllers
              desc: a store does not know its callers
        session:
          files: ["**/zksession/*.go", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease
              desc: the session knows nothing of locks
        product:
          files: ["!**/test/**", "!**/hack/**", "!**/bench/**", "!$test"]
          deny:
            - pkg: github.com/zklease/zklease/test
              desc: the test bed is not part of the product

  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [revive]
        text: "^exported: exported method .* should have comment"

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
