version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      exclude-functions:
        # Cleans up after an error that is already on its way to the caller.
        - (*database/sql.Tx).Rollback
    depguard:
      rules:
        domain:
          files: ["**/domain/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/toolcrib/toolcrib/domain]
          deny:
            - { pkg: os, desc: the domain does no I/O }
            - { pkg: net/http$, desc: the domain does no I/O }
            - { pkg: database/sql, desc: the domain does no I/O }
        projections:
          files: ["**/projections/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/toolcrib/toolcrib/infra, desc: a projection is handed its transaction }
            - { pkg: github.com/toolcrib/toolcrib/handlers, desc: projections import only the domain }
        infra:
          files: ["**/infra/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/toolcrib/toolcrib/projections, desc: infra imports only the domain }
            - { pkg: github.com/toolcrib/toolcrib/handlers, desc: infra imports only the domain }
        product:
          files: ["!**/e2e/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/toolcrib/toolcrib/e2e, desc: the product does not import its tests }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
