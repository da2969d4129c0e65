"""`unflip review`: the review page on a stopped job."""

import json
import logging
import sys
import threading
from pathlib import Path

from unflip.cli.console import start_logging
from unflip.cli.parser import Call
from unflip.options.commands import Calling
from unflip.options.review import ReviewAccess
from unflip.options.serving import Serving, host_and_port
from unflip.report.terminal import show_summary
from unflip.runtime.answers import stopped_job
from unflip.serve import server
from unflip.serve.review_page import ReviewPage, stored_secret
from unflip_records.errors import InputError

log = logging.getLogger("unflip")


def review_stopped_job(call: Call, stopping: threading.Event) -> None:
    """Serve the page until `stopping` is set. Then save the job, and print its summary."""
    start_logging()
    folder, serving = Path(call.arguments["state"]), call.of(Serving)
    if (address := host_and_port(serving.listen)) is None:
        raise InputError("the review page needs an address: leave out --listen off.")
    with stopped_job(folder) as job:
        hosts = address[0], call.of(ReviewAccess).review_host
        page = ReviewPage(job.worklist, job.snapshot, stored_secret(folder), *hosts)
        with server.serving(*address, job.snapshot, job.predict, serving, page) as url:
            log.info("Review at %s", page.link(url))
            job.take_answers(stopping)
        job.save()
        if call.of(Calling).json:
            print(json.dumps(job.snapshot().summary, allow_nan=False))
        else:
            show_summary(job.snapshot().summary, sys.stdout)
