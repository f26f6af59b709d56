version: "2"
run:
  build-tags: [e2e, vm, gpu, helm, kube, dist, newslurm]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      # Nothing can be done when a message cannot be printed, or a file that was only read cannot be closed.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [exportfs]
    gocognit:
      min-complexity: 25
  exclusions:
    rules:
      - linters: [errcheck]
        source: "^\\s*defer (.*\\.Close\\(\\)|os\\.Remove\\(.*\\))$"
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sagent]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
