"""Drives the site of `site.sh`, and judges it by the simulators' own energy and slowdowns."""

import contextlib
import http.server
import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

INTERVAL = 2
# In seconds: the limit is cut, the judged tasks start, some nodes are cut off, Prometheus stops.
CUT, JUDGED, CUT_OFF, STOP, END = 30, 38, 62, 82, 102
# Each load's nodes, its busy CPUs of eight, and two seconds of its work.
LOADS = [
    (5, 8, '{ work = "cpu", time = "2s" }'),
    (4, 8, '{ work = "mem", time = "2s" }'),
    (3, 8, '{ work = "mix", time = "2s" }'),
    (2, 8, '{ work = "cpu", time = "1s" }, { work = "mem", time = "1s" }'),
    (3, 4, '{ work = "cpu", time = "2s" }'),
    (3, 1, '{ work = "mix", time = "2s" }'),
]
NODES = [(cpus, phases) for count, cpus, phases in LOADS for _ in range(count)]
# Two of these hold more than their fallbacks, and two less.
CUT_OFF_NODES = (0, 1, 5, 19)
PASSWORD_HASH = "$2b$04$n/UD5t4ha8k2AGrv28XuFetgr1Ki0ig6HvVwhKgHTL4rPcGQnM0cu"

children = contextlib.ExitStack()
failures: list[str] = []


def check(holds: bool, what: str) -> None:
    print("ok  " if holds else "FAIL", what, flush=True)
    if not holds:
        failures.append(what)


def start(command: str, name: str) -> "subprocess.Popen[bytes]":
    with open(f"{name}.out", "w") as out, open(f"{name}.log", "w") as log:
        child = subprocess.Popen(command.split(), stdout=out, stderr=log)
    children.enter_context(child)
    children.callback(child.terminate)
    return child


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Link:
    """A way to a port on loopback, which drops all that it is sent once it is cut."""

    def __init__(self, port: int) -> None:
        self.is_cut = False
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.server.getsockname()[1]
        threading.Thread(target=self.serve, args=(port,), daemon=True).start()

    def serve(self, port: int) -> None:
        while True:
            near = self.server.accept()[0]
            with contextlib.suppress(OSError):
                far = socket.create_connection(("127.0.0.1", port))
                for ends in (near, far), (far, near):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(b"" if self.is_cut else data)
            sink.shutdown(socket.SHUT_WR)


class Grid(http.server.BaseHTTPRequestHandler):
    """Publishes the limit."""

    limit = 0.0
    authorization: str | None = None

    def do_GET(self) -> None:
        Grid.authorization = self.headers["Authorization"] or Grid.authorization
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"seeker_site_limit_watts {Grid.limit}\n".encode())

    def log_message(self, *_: Any) -> None:
        pass


def write_scenario(node: int) -> None:
    cpus, phases = NODES[node]
    text = f'seed = {node + 1}\n[machine]\npreset = "sapphire-rapids"\ngovernor = "performance"\n'
    text += '[[machine.cores]]\ncpus = "0-7"\n'
    for name, begin, end in ("before", 0, JUDGED), ("judged", JUDGED, CUT_OFF), ("after", CUT_OFF, 2 * END):
        text += f'[[task]]\nname = "{name}"\ncopies = {cpus}\npinned = true\nstart = "{begin}s"\n'
        text += f"passes = {(end - begin) // 2}\nphases = [{phases}]\n"
    Path(f"{node}.toml").write_text(text)


def daemon(node: int) -> str:
    return f"seekerd --max-slowdown 5% --simulate {node}.toml --no-log --json --runtime-dir run{node}"


def alone(node: int, options: str) -> Any:
    return json.loads(subprocess.check_output(f"{daemon(node)} {options}".split()))


def worst_slowdowns(summaries: list[Any]) -> tuple[float, float]:
    """The greatest of a node's mean, which its share decides, and that of a task."""
    nodes = [[task["slowdown"] for task in it["tasks"] if task["name"].startswith("judged")] for it in summaries]
    return max(sum(node) / len(node) for node in nodes), max(max(node) for node in nodes)


def status(node: int) -> Any:
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(f"run{node}/control.sock")
        control.sendall(b'{"command":"status"}\n')
        return json.load(control.makefile())["status"]


def main() -> None:
    nodes = range(len(NODES))
    for node in nodes:
        write_scenario(node)
    Grid.limit = first = sum(alone(node, "--duration 20s")["joules"] / 20 for node in nodes)
    second = 0.75 * first
    fallback = int(10 * second / len(nodes)) / 10
    equal = worst_slowdowns([alone(node, f"--power-cap {fallback} --duration {CUT_OFF + 1}s") for node in nodes])

    grid = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Grid)
    threading.Thread(target=grid.serve_forever, daemon=True).start()
    web, ports = free_port(), [free_port() for _ in nodes]
    links = {node: (Link(ports[node]), Link(web)) for node in CUT_OFF_NODES}
    targets = [f"127.0.0.1:{links[node][0].port if node in links else ports[node]}" for node in nodes]
    jobs = {"seeker": targets, "grid": [f"127.0.0.1:{grid.server_port}"]}
    Path("prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": f"{INTERVAL}s"},
        "rule_files": ["site.yml"],
        "scrape_configs": [{"job_name": job, "static_configs": [{"targets": it}]} for job, it in jobs.items()],
    }))
    Path("web.yml").write_text(json.dumps({
        "tls_server_config": {"cert_file": "cert.pem", "key_file": "key.pem"},
        "basic_auth_users": {"node": PASSWORD_HASH},
    }))
    Path("password").write_text("node:secret\n")
    Path("token").write_text("a-token\n")
    options = f"--config.file=prometheus.yml --web.config.file=web.yml --web.listen-address=127.0.0.1:{web}"
    prometheus = start(f"prometheus {options} --storage.tsdb.path=data", "prometheus")

    began = time.monotonic()
    daemons = [start(f"{daemon(n)} --realtime --duration 1h --metrics {ports[n]}", f"daemon{n}") for n in nodes]
    follow = f"seeker site --fallback {fallback} --interval {INTERVAL}s --prometheus"
    for node in nodes:
        url = f"https://127.0.0.1:{links[node][1].port if node in links else web}"
        access = "--ca-file cert.pem --basic-auth-file password"
        start(f"{follow} {url} {access} --member n{node} --runtime-dir run{node}", f"site{node}")
    start(f"{follow} https://127.0.0.1:{web} --basic-auth-file password --runtime-dir none", "distrustful")
    start(f"{follow} http://127.0.0.1:{grid.server_port} --token-file token --runtime-dir none", "bearer")

    # By the second that it ends at, the site's power.
    power: dict[int, float] = {}
    before: list[Any] = []
    for now in range(CUT - 6, END + 1):
        time.sleep(max(0, began + now - time.monotonic()))
        Grid.limit = first if now < CUT else second
        for pair in links.values():
            pair[0].is_cut = pair[1].is_cut = now >= CUT_OFF
        if now == STOP:
            prometheus.terminate()
        states = [status(node) for node in nodes]
        spans = zip(states, before, strict=False)
        power[now] = sum((a["measured_joules"] - b["measured_joules"]) / (a["seconds"] - b["seconds"]) for a, b in spans)
        before = states
        with open("caps.log", "a") as log:
            print(now, round(power[now]), *(it["power_cap"]["watts"] for it in states), file=log)
    for child in daemons:
        child.terminate()
        child.wait()
    shared = worst_slowdowns([json.loads(Path(f"daemon{node}.out").read_text()) for node in nodes])

    def within(what: str, begin: int, end: int, limit: float, least: float) -> None:
        shares = [power[now] / limit for now in range(begin + 1, end + 1)]
        check(least <= min(shares) and max(shares) <= 1, f"{what}: {min(shares):.1%} to {max(shares):.1%} of {limit:.0f} W")

    # Otherwise the cut would be met by doing nothing.
    within("before the cut", CUT - 6, CUT, first, 0.8)
    met = max(now for now in power if now <= CUT_OFF and power[now] > second) - CUT
    check(met <= 3 * INTERVAL, f"every second from {met} s after the cut is under the limit")
    within("after it", CUT + 3 * INTERVAL, CUT_OFF, second, 0.93)
    within("with four nodes cut off", CUT_OFF, STOP, second, 0)
    within("with Prometheus stopped", STOP, END, second, 0)
    check(all(abs(it["power_cap"]["watts"] - fallback) < 1e-6 for it in before), "each node ends at its fallback")
    check(shared[0] <= equal[0] / 2, f"the worst node is slowed {shared[0]:.1%}, and {equal[0]:.1%} under equal caps")
    # The target is half here too, which the policy's uneven sharing within a node can miss.
    check(shared[1] < equal[1], f"the worst task is slowed {shared[1]:.1%}, and {equal[1]:.1%} under equal caps")
    check("certificate" in Path("distrustful.log").read_text(), "an unknown certificate is refused")
    check(Grid.authorization == "Bearer a-token", "a token is sent")


if __name__ == "__main__":
    with children:
        main()
    sys.exit(bool(failures))
