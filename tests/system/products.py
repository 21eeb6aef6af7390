"""products SECONDS SIZE GAP: numpy's matrix products, with GAP seconds of serial work after each.

Prints the id of OpenBLAS's worker, if it has one, and the share of its CPU time outside any product.
"""

import importlib
import os
import sys
import time


def others() -> float:
    return time.process_time() - time.thread_time()


seconds, size, gap = map(float, sys.argv[1:])
matrix = importlib.import_module("numpy").ones((int(size), int(size)))
first, multiplying, end = others(), 0.0, time.monotonic() + seconds
while time.monotonic() < end:
    before = others()
    _ = matrix @ matrix
    multiplying += others() - before
    until = time.monotonic() + gap
    while time.monotonic() < until:
        sum(range(200))
for worker in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
    print(worker, 1 - multiplying / (others() - first))
