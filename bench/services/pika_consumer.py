"""Acks every message, and prints the seconds from the first to the last."""

import os
import sys
import time

import pika

queue, prefetch, messages = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
connection = pika.BlockingConnection(pika.URLParameters(os.environ["REHOP_URL"]))
channel = connection.channel()
channel.basic_qos(prefetch_count=prefetch)
times: list[float] = []


def on_message(_channel: object, method: pika.spec.Basic.Deliver, *_rest: object) -> None:
    times.append(time.monotonic())
    assert method.delivery_tag
    channel.basic_ack(method.delivery_tag)
    if len(times) == messages:
        channel.stop_consuming()


channel.basic_consume(queue, on_message)
channel.start_consuming()
print(times[-1] - times[0], flush=True)
connection.close()
