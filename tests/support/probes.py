"""A service's HTTP port."""

import re
import urllib.error
import urllib.request


def http(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}") as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as failure:
        return failure.code, ""


def metric(port, name):
    return float(re.search(rf"^{re.escape(name)} (.*)", http(port, "/metrics")[1], re.M)[1])
