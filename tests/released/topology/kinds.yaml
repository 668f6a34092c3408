version: 1
owner: billing

retry_policies:
  patient: {backoff: {initial: 1s, factor: 4, max: 10s}, attempts: 6}

defaults:
  alerts: {oldest_parked: 3d}

exchanges:
  events: {type: topic, alternate_exchange: unrouted}
  unrouted: {type: fanout}
  by-region:
    type: headers
    internal: true
    bindings:
      - {exchange: events, key: "#"}

queues:
  classic:
    type: classic
    bindings:
      - {exchange: events, keys: [invoice.created, "*.overdue"]}
    retry: patient
    max_priority: 5
    halt: {above: 20%, window: 100}
  limited:
    bindings:
      - exchange: by-region
        arguments: {x-match: any, region: eu, audited: true}
    parking: {retention: 30d}
    message_ttl: 1h30m
    max_length: 1000
    max_length_bytes: 500MB
    delivery_limit: 7
    single_active_consumer: true
  attached:
    type: classic
    attach: policy
    retry: {delays: [5s]}
  plain:
    type: classic
    parking: false
    bindings:
      - {exchange: unrouted}
    arguments: {x-max-length: 10}
  own-route:
    dead_letter: {exchange: unrouted}
  log: {type: stream, parking: false}

policies:
  short: {pattern: ^plain$, definition: {message-ttl: 60000}}

delays:
  unpaid: {after: 30m, exchange: events, key: order.expired}

schedulers:
  reminders: {queue: classic, resolution: 1s, max: 3s}
