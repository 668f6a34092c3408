"""A Dramatiq worker. Failed jobs end in `orders.XQ`.

Usage: dramatiq_worker.py work | send ID... KIND
Jobs fail until $STATE/fixed exists. KIND is `timeout` or `invalid`.
"""

import os
import signal
import sys
from pathlib import Path

import dramatiq
from dramatiq.brokers.rabbitmq import RabbitmqBroker

STATE = Path(os.environ["STATE"])

broker = RabbitmqBroker(url=os.environ["AMQP_URL"], confirm_delivery=True)
dramatiq.set_broker(broker)


@dramatiq.actor(queue_name="orders", max_retries=1, min_backoff=100, max_backoff=200)
def place_order(order: str, kind: str) -> None:
    print(f"attempt {order}", flush=True)
    if (STATE / "fixed").exists():
        (STATE / "done").mkdir(exist_ok=True)
        (STATE / "done" / order).touch()
    elif kind == "timeout":
        raise TimeoutError(f"stock service timed out for order {order}")
    else:
        raise ValueError(f"order {order} has no valid address")


def work() -> None:
    # The `dramatiq` command forks; one process is easier to stop.
    stop = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=100)
    broker.emit_after("process_boot")
    worker.start()
    signal.sigwait(stop)
    worker.stop()


def main() -> None:
    match sys.argv[1:]:
        case ["work"]:
            work()
        case ["send", *orders, kind] if orders:
            for order in orders:
                place_order.send(order, kind)
        case _:
            sys.exit(__doc__)
    broker.close()


if __name__ == "__main__":
    main()
