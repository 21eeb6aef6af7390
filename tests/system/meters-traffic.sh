#!/bin/bash
# ptop's traffic figures on the running kernel, against a program that moves a known amount.
# Tracing socket calls needs root and Linux 6.3.
set -uo pipefail
# shellcheck source=tests/system/common
. "$(dirname "$0")/common"

seeker ptop 1h --network calls -o rows.jsonl 2>notes &
ptop=$!
eventually 20 "ptop starts" test -e rows.jsonl || cat notes
# Its sockets are all closed by the time of the sample, and a peek or a Unix socket is no traffic.
python3 -c '
import os, signal, socket
block = bytes(10_000)
with socket.create_server(("127.0.0.1", 0)) as server:
    with socket.create_connection(server.getsockname()) as near, server.accept()[0] as far:
        for _ in range(300):
            near.sendall(block)
            far.recv(1, socket.MSG_PEEK)
            far.recv(len(block), socket.MSG_WAITALL)
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.bind(("127.0.0.1", 0))
    udp.sendto(block, udp.getsockname())
pair = socket.socketpair()
pair[0].send(block)
with open("data", "w+b", buffering=0) as file:
    file.write(bytes(256 << 20))
    os.fsync(file.fileno())
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    file.seek(0)
    file.read()
with open("pid", "w") as file:
    print(os.getpid(), file=file)
signal.pause()' &
eventually 60 "the program moves its bytes" test -s pid
kill $ptop && wait $ptop
figure() { jq "select(.pid == $(cat pid)).$1" rows.jsonl; }
same "bytes sent" "$(figure sent_bytes)" 3010000
same "bytes received" "$(figure received_bytes)" 3000000
# The kernel also charges it for the file system's own blocks, and for any of Python's that it read.
within "bytes written" "$(figure written_bytes) / (256 * 1024 * 1024)" 1 1.1
within "bytes read" "$(figure read_bytes) / (256 * 1024 * 1024)" 1 1.1
finish
