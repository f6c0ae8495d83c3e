import sys

import fastapi
import pytest
from support import free_port, hosted, http, scrape, wait_until

import tfmetrics


@pytest.mark.parametrize(("status_path", "code"), [(None, 404), ("/tfmetrics", 200)])
def test_the_status_page_is_served_only_where_it_is_asked_for(status_path, code):
    app = fastapi.FastAPI()
    app.include_router(tfmetrics.router(status_path=status_path))
    with hosted(app) as base:
        paths = ("/metrics", "/", "/tfmetrics", "/tfmetrics/api/status")
        assert [http.get(base + each).status_code for each in paths] == [200, 404, code, code]


@pytest.mark.parametrize("status_path", ["tfmetrics", "", "/{name}", True])
def test_a_status_path_must_be_a_path(status_path):
    with pytest.raises(tfmetrics.ConfigError, match="status_path"):
        tfmetrics.router(status_path=status_path)


def test_a_single_process_has_no_process_label(launch, tmp_path):
    (tmp_path / "app.py").write_text(
        "import fastapi, tfmetrics\napp = fastapi.FastAPI()\napp.include_router(tfmetrics.router())"
    )
    launch(sys.executable, "-m", "uvicorn", "app:app", "--port", port := free_port())
    found = wait_until(lambda: scrape(f"http://127.0.0.1:{port}/metrics"))
    assert not [key for key in found if "process=" in key]
