version: "2"

run:
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - nolintlint
    - unconvert
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go$
        linters: [errcheck]

  settings:
    errorlint:
      errorf: false # %v is how an error's cause is shown without becoming API
    staticcheck:
      checks: [all, -QF*, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022] # the defaults, less matters of taste
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports run mqttside → gateway → txn, assemble → queueside. Tests, and
    # packages named *test that serve them, may import anything.
    depguard:
      rules:
        leaves:
          files: ["${base-path}/configs/*.go", "${base-path}/queueside/*.go", "!$test"]
          deny:
            - {pkg: github.com/txgate/txgate, desc: configs and the root of queueside import nothing of ours}
        wire:
          list-mode: lax
          files: ["${base-path}/gateway/wire/*.go", "!$test"]
          allow: [github.com/txgate/txgate/queueside$]
          deny:
            - {pkg: github.com/txgate/txgate, desc: wire imports only the root of queueside}
        client:
          list-mode: lax
          files: ["${base-path}/mqttside/client/*.go", "!$test"]
          allow: [github.com/txgate/txgate/queueside$, github.com/txgate/txgate/gateway/wire$]
          deny:
            - {pkg: github.com/txgate/txgate, desc: the client library links no server}
        queueside:
          files: ["${base-path}/queueside/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/txgate/txgate/txn, desc: queueside is below the rules}
            - {pkg: github.com/txgate/txgate/assemble, desc: queueside is below the rules}
        below-gateway:
          files: ["${base-path}/{queueside,txn,assemble}/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/txgate/txgate/gateway, desc: this is below gateway}
        below-mqttside:
          files: ["${base-path}/{queueside,txn,assemble,gateway}/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/txgate/txgate/mqttside, desc: this is below mqttside}
        parts:
          files: ["${base-path}/{queueside,txn,assemble,gateway,mqttside}/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/txgate/txgate/cmd, desc: cmd is above everything}
            - {pkg: github.com/txgate/txgate/queueside/servertest, desc: it is for tests}
            - {pkg: github.com/txgate/txgate/queueside/embedded$, desc: only cmd/txgate chooses a store}
            - {pkg: github.com/txgate/txgate/queueside/postgres$, desc: only cmd/txgate chooses a store}
            - {pkg: github.com/txgate/txgate/queueside/rabbitmq$, desc: only cmd/txgate chooses a remote}
            - {pkg: github.com/txgate/txgate/queueside/activemq$, desc: only cmd/txgate chooses a remote}
