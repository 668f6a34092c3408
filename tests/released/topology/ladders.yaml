version: 1
owner: shop

exchanges:
  events: {type: topic}

queues:
  orders:
    bindings:
      - {exchange: events, key: order.*}
    retry: {delays: [100ms]}
    triage:
      - {name: on call, escalate: {program: [cat]}}
  invoices:
    bindings:
      - {exchange: events, key: invoice.*}
    retry: {delays: [100ms, 1h]}
