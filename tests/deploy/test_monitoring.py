"""The chart's alerts and dashboard, against the series that the server has."""

import json
import re
import urllib.request

import pytest

from tests.deploy import chart
from tests.deploy.commands import convert
from tests.deploy.node_settings import PACKAGES, write_json
from tests.support.commands import run
from tests.support.service import serve

PROMTOOL = PACKAGES / "usr/bin/promtool"


@pytest.fixture(scope="module")
def objects():
    return chart.render({it: {"enabled": True} for it in ["prometheusRule", "dashboard"]})


def queries_in(objects):
    (dashboard,) = objects["ConfigMap"]["data"].values()
    queries = [it for panel in json.loads(dashboard)["panels"] for it in panel["targets"]]
    return [it["expr"] for it in queries + objects["PrometheusRule"]["spec"]["groups"][0]["rules"]]


def test_each_query_names_series_of_the_server(objects, model, tmp_path):
    with serve(tmp_path / "scratch", "--metrics-listen=127.0.0.1:0") as server:
        convert(model, tmp_path / "out", "--server", server.address)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = direct.open(f"http://{server.start['metrics_address']}/metrics").read().decode()
    asked = {it for query in queries_in(objects) for it in re.findall(r"onnxmill_\w+", query)}
    assert len(asked) > 10
    assert asked <= set(re.findall(r"^onnxmill_\w+", text, re.MULTILINE))


@pytest.mark.root
def test_promtool_takes_each_query_and_sees_the_alerts_fire(objects, tmp_path):
    records = [{"record": f"r{i}", "expr": it} for i, it in enumerate(queries_in(objects))]
    all_queries = {"groups": [{"name": "all", "rules": records}]}
    run(PROMTOOL, "check", "rules", write_json(tmp_path / "queries.json", all_queries))

    rules = write_json(tmp_path / "rules.json", objects["PrometheusRule"]["spec"])
    own = 'namespace="default", job="onnxmill-metrics"'
    series = {
        f'onnxmill_jobs_total{{{own}, outcome="IO_ERROR"}}': "0x9 1x30",
        f'onnxmill_jobs_total{{{own}, outcome="BUSY"}}': "0+1x40",
        f'onnxmill_jobs_total{{{own}, outcome="NO_FREE_WORKER"}}': "0+9x40",
        f"onnxmill_oldest_job_seconds{{{own}}}": "0+20x40",
    }
    firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    checks = [
        {"expr": firing, "eval_time": time, "exp_samples": [{"labels": "{}", "value": count}]}
        for time, count in [("5m", 0), ("12m", 1), ("20m", 3), ("35m", 2)]
    ]
    inputs = [{"series": name, "values": it} for name, it in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    whole = {"rule_files": [str(rules)], "tests": [test]}
    run(PROMTOOL, "test", "rules", write_json(tmp_path / "test.json", whole))
