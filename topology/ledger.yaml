# yaml-language-server: $schema=rehop.schema.json
# Each account's entries in order, on two consumers at once. It needs the plugin rabbitmq_consistent_hash_exchange.
version: 1
owner: ledger

exchanges:
  # Publish here, with the account as the routing key. An account always reaches the same queue.
  ledger.entries: {type: x-consistent-hash}

defaults:
  order: {by: routing-key}
  retry: {delays: [200ms, 10s, 1m]}
  # A binding's key is its queue's share of the accounts.
  bindings: [{exchange: ledger.entries, key: "1"}]

queues:
  ledger.1: {}
  ledger.2: {}
