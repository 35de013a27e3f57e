"""OTLP bodies, through OpenTelemetry's own code."""

import base64
import gzip
import json
import os
import subprocess
from collections import namedtuple

from . import BUILD, REPO

# `metric` and `fields` are the decoder's Metric and data point; `data` is the Sum, Gauge or
# Histogram between them.
Point = namedtuple("Point", "name resource attributes fields data metric")


def _ask(questions):
    result = subprocess.run(["node", REPO / "tests/otlp/decode.js"], check=True, text=True,
                            input="".join(json.dumps(question) + "\n" for question in questions),
                            env={**os.environ, "NODE_PATH": str(BUILD / "otlp/node_modules")},
                            stdout=subprocess.PIPE)
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def _value(value):
    if "arrayValue" in value:
        return [_value(item) for item in value["arrayValue"]["values"]]
    return value["stringValue"]


def _attributes(owner):
    attributes = {pair["key"]: _value(pair["value"]) for pair in owner["attributes"]}
    assert len(attributes) == len(owner["attributes"])
    return attributes


def _points(request):
    for resource in request["resourceMetrics"]:
        (scope,) = resource["scopeMetrics"]
        assert scope["scope"]["name"] == "cgmeter"
        described = _attributes(resource["resource"])
        for metric in scope["metrics"]:
            (data,) = [metric[kind] for kind in ("sum", "gauge", "histogram") if kind in metric]
            for point in data["dataPoints"]:
                yield Point(metric["name"], described, _attributes(point), point, data, metric)


def decode(requests):
    """The points of a Receiver's requests, in order."""
    bodies = [gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip"
              else request.body for request in requests]
    decoded = _ask({"request": base64.b64encode(body).decode()} for body in bodies)
    return [point for request in decoded for point in _points(request)]


def partial_success(rejected, message):
    partial = {"rejectedDataPoints": rejected, "errorMessage": message}
    return base64.b64decode(_ask([{"response": {"partialSuccess": partial}}])[0])
