resources: [postgres.yaml, ledger.yaml]
configMapGenerator:
  - name: ledger-scripts
    files: [schema.sql, story.sh, write.sh]
secretGenerator:
  - name: postgres
    literals: [password=example]
