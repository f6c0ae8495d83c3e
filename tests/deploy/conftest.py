import json

import pytest
from support import free_port, http, outside, wait_until


@pytest.fixture
def serve(launch):
    """Starts one of Prometheus's programs, and returns its address."""

    def start(program, *flags):
        address = f"127.0.0.1:{free_port()}"
        launch(outside(program), f"--web.listen-address={address}", *flags)
        wait_until(lambda: http.get(f"http://{address}/-/ready").ok)
        return address

    return start


@pytest.fixture
def watch(serve, tmp_path):
    """Starts a Prometheus that scrapes these jobs, and returns its address."""

    def start(*jobs):
        targets = [{"targets": [job.url.split("/")[2] for job in jobs]}]
        scrapes = [{"job_name": "tensorflow", "scrape_interval": "1s", "static_configs": targets}]
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": scrapes}))
        return serve("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb")

    return start
