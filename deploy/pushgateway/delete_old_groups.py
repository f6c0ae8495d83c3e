"""Deletes a job's Pushgateway groups that have not been pushed to for a given number of hours."""

import argparse
import json
import time
import urllib.request

from prometheus_client import delete_from_gateway


def main(gateway: str, job: str, hours: float) -> None:
    gateway = gateway.rstrip("/")
    with urllib.request.urlopen(f"{gateway}/api/v1/metrics", timeout=60) as answer:
        groups = json.load(answer)["data"]
    for group in groups:
        labels = group["labels"]
        pushed = float(group["push_time_seconds"]["metrics"][0]["value"])
        if labels.pop("job") == job and time.time() - pushed > hours * 3600:
            delete_from_gateway(gateway, job, labels)
            print("deleted", labels)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("gateway", help="such as http://gateway:9091")
parser.add_argument("--job", default="tensorflow", help="the jobs' push_job (default: tensorflow)")
parser.add_argument("--hours", type=float, default=24, help="the age to delete at (default: 24)")
main(**vars(parser.parse_args()))
