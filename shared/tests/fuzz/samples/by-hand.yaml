# What people write, and no export does.
---
version: 1
behaviors:
  busy:
    kind: text
    body: |
      Come back
      later
rules:
  - rule: &first
      name: 'it''s'
      description: >-
        Folded
        text
      type: web
      targets: [{path: /a, conditions: [{key: query.v, op: in, value: [no, 012, "1.10", 2]}]}]
      limits: &limits
        - {kind: rate, threshold: 10}
  - enabled: true
    rule:
      <<: *first
      name: !!str "caf\u00e9"
      limits: *limits
