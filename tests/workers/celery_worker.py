"""A Celery worker whose failed tasks are dead-lettered to `orders.dead`.

Usage: celery_worker.py work | send ID... KIND
Jobs fail until $STATE/fixed exists. KIND is `timeout` or `invalid`.
"""

# Celery's and kombu's own functions have no types.
# mypy: allow-untyped-calls, allow-untyped-decorators

import os
import sys
from pathlib import Path

from celery import Celery
from kombu.entity import Exchange, Queue

STATE = Path(os.environ["STATE"])
DEAD = Queue("orders.dead", Exchange("dead"), routing_key="orders")
ORDERS = Queue(
    "orders",
    Exchange("shop", type="topic"),
    routing_key="order.placed",
    queue_arguments={"x-dead-letter-exchange": "dead", "x-dead-letter-routing-key": "orders"},
)

app = Celery("shop", broker=os.environ["AMQP_URL"])
app.conf.update(
    task_queues=[ORDERS],
    task_default_queue="orders",
    # Without both of these, Celery acknowledges a failed task and it is gone.
    task_acks_late=True,
    task_acks_on_failure_or_timeout=False,
    worker_enable_remote_control=False,
    broker_transport_options={"confirm_publish": True},
)


@app.task(name="shop.place_order", autoretry_for=(Exception,), max_retries=1, default_retry_delay=1)
def place_order(order: str, kind: str) -> None:
    print(f"attempt {order}", flush=True)
    if (STATE / "fixed").exists():
        (STATE / "done").mkdir(exist_ok=True)
        (STATE / "done" / order).touch()
    elif kind == "timeout":
        raise TimeoutError(f"stock service timed out for order {order}")
    else:
        raise ValueError(f"order {order} has no valid address")


def main() -> None:
    # Not among task_queues, because the worker would consume it.
    with app.connection_for_write() as connection:
        DEAD(connection.default_channel).declare()
    match sys.argv[1:]:
        case ["work"]:
            app.worker_main(["--quiet", "worker", "--pool=solo"])
        case ["send", *orders, kind] if orders:
            for order in orders:
                place_order.delay(order, kind)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
