version: 1
owner: order-service

exchanges:
  shop.events: {type: topic}

queues:
  orders:
    bindings:
      - {exchange: shop.events, keys: [order.placed, order.cancelled]}
    retry: {delays: [5s, 30s, 5m]}

  ledger:
    bindings:
      - {exchange: shop.events, key: payment.captured}
    retry: {delays: [10s]}
