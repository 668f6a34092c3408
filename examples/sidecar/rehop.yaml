version: 1
owner: shipping

queues:
  orders:
    retry: {delays: [1s, 5s]}
