"""A broker, a simulated stream and the dashboard, until Ctrl-C: make live-kafka"""

import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

from tests.kafka.apache.cluster import ApacheKafka

STREAM = "--events", "0", "--rate", "1000", "--drift", "20000", "--drift-noise", "0.15,0.25"


def main() -> int:
    for stop in signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    print("Starting Apache Kafka on 127.0.0.1.", file=sys.stderr)
    with suppress(KeyboardInterrupt), ApacheKafka(nodes=1) as broker, ExitStack() as stack:

        def start(*arguments) -> subprocess.Popen:
            """In a session of its own, so that Ctrl-C stops it once, and before the broker."""
            command = [sys.executable, "-m", "unflip", *arguments]
            process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
            stack.callback(process.terminate)
            return process

        limits = {"retention_bytes": 2**28, "segment_bytes": 2**26}
        url = broker.url(broker.create_topic(4, "events", **limits))
        print(f"The stream is at {url}. Ctrl-C stops it, and removes its data.", file=sys.stderr)
        start("simulate", url, *STREAM)
        return start(
            "run", url, "--noise", "auto", "--state", broker.folder / "state", *sys.argv[1:]
        ).wait()
    return 0


if __name__ == "__main__":
    sys.exit(main())
