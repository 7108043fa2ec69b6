"""Requests to a running graph editor."""

import json
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from drivebench_pipeline_tests.support.services import PATIENCE_S


def call(origin, path, body=None, **query):
    connection = HTTPConnection(urlsplit(origin).netloc, timeout=PATIENCE_S)
    data = None if body is None else json.dumps(body)
    connection.request("POST" if data else "GET", f"{path}?{urlencode(query)}", data, {"Origin": origin})
    response = connection.getresponse()
    response.data = response.read()
    response.json = "json" in response.headers["content-type"] and json.loads(response.data)
    connection.close()
    return response


def place(graph):
    return {"source": "toy", "scene_id": graph.scene_id, "sample_id": graph.sample_id}


def opened(origin, graph, reviewer="ana"):
    return call(origin, "/api/sample", reviewer=reviewer, **place(graph)).json
