"""A service that reports its own windows. Its work is a stand-in: each job sleeps for 10 ms.

python producer.py --url http://127.0.0.1:9464     # needs nothing installed
python producer.py --kafka 127.0.0.1:9092          # needs confluent-kafka
"""

import argparse
import json
import sys
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

SERVICE = "example"


def work_until(end: float) -> int:
    completed = 0  # count successes only, or fast errors look healthy
    while time.monotonic() < end:
        time.sleep(0.01)
        completed += 1
    return completed


def measure(threads: int, seconds: float) -> bytes:
    start, began = time.time(), time.monotonic()
    with ThreadPoolExecutor(threads) as pool:
        completed = sum(pool.map(work_until, [began + seconds] * threads))
    seconds = time.monotonic() - began
    # This service is always saturated. One that is not must add its demand: "workload": {"arrival_rate": ...}.
    window = {"service": SERVICE, "start": start, "seconds": seconds, "throughput": completed / seconds}
    return json.dumps(window | {"config": {"threads": threads}}).encode()


def over_http(url: str) -> Callable[[bytes], None]:
    return lambda window: urllib.request.urlopen(f"{url}/api/v1/windows", window, timeout=30).close()


def over_kafka(brokers: str) -> Callable[[bytes], None]:
    from confluent_kafka import Producer

    # Partition as Java does, so that the window goes straight to the worker that owns the service.
    producer = Producer({"bootstrap.servers": brokers, "partitioner": "murmur2_random", "enable.idempotence": True})

    def send(window: bytes) -> None:
        errors = []
        producer.produce("perfward.windows", window, SERVICE, on_delivery=lambda error, _: errors.append(error))
        if producer.flush(30) or any(errors):
            raise OSError(f"Kafka did not take the window: {errors or 'no answer'}")

    return send


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:9464")
    parser.add_argument("--kafka", metavar="HOST:PORT")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=10, help="a window's length; 300 suits a real service")
    options = parser.parse_args()
    send = over_kafka(options.kafka) if options.kafka else over_http(options.url)
    while True:
        try:
            send(measure(options.threads, options.seconds))
        except OSError as error:  # a gap does no harm, and neither would sending the window again
            print(f"A window was not sent: {error}", file=sys.stderr)
