version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    staticcheck:
      # Some messages start with a capital because Triton's do, and clients match them.
      checks: [all, -ST1005, -QF1008]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: var-naming
        - name: context-as-argument
          arguments: [{allow-types-before: "*testing.T,testing.TB"}]
        - name: unused-parameter
    depguard:
      # Imports run one way: perf > clients > protocol, and gateway > backends > protocol.
      rules:
        yolo:
          files: ["**/yolo/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/neso/neso}]
          allow: [github.com/neso/neso/yolo]
        protocol:
          files: ["**/protocol/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/neso/neso}]
          allow: [github.com/neso/neso/protocol, github.com/neso/neso/internal]
        internal:
          files: ["**/internal/**", "!$test"]
          deny: [{pkg: github.com/neso/neso}]
        backends:
          files: ["**/backends/**", "!**/backends/remote/**", "!$test"]
          deny:
            - pkg: github.com/neso/neso/clients
            - pkg: github.com/neso/neso/gateway
            - pkg: github.com/neso/neso/perf
        gateway:
          files: ["**/gateway/**", "!$test"]
          deny:
            - pkg: github.com/neso/neso/clients
            - pkg: github.com/neso/neso/perf
        clients:
          files: ["**/clients/**", "!$test"]
          deny:
            - pkg: github.com/neso/neso/backends
            - pkg: github.com/neso/neso/gateway
            - pkg: github.com/neso/neso/perf
        perf:
          files: ["**/perf/**", "!$test"]
          deny:
            - pkg: github.com/neso/neso/backends
            - pkg: github.com/neso/neso/gateway
        opencv:
          files: ["!**/clients/video/**"]
          deny: [{pkg: gocv.io, desc: neso must build with Go and a C compiler alone}]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
