version: "2"

run:
  build-tags: [chaos, conformance, dist, interop, invariants, soak]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - dupl
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      check-type-assertions: true
    gocognit:
      min-complexity: 30
    govet:
      enable-all: true
      disable:
        - fieldalignment # fields are grouped by meaning and by who writes them
        - shadow # flags the idiomatic "if err := ..."
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: file-length-limit
          arguments: [{ max: 600 }]
  exclusions:
    rules:
      # A deferred Close or RemoveAll only releases. Where the result matters,
      # as after a write, the call is not deferred and must be checked.
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|RemoveAll)\('
      # A wrong type in a test should panic.
      - linters: [errcheck]
        path: _test\.go$
        text: "^Error return value is not checked$"
        source: '\.\(\*?[\w.]+\)'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/penstock-broker/penstock]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
