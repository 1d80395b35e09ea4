"""Trains examples/data_parallel.py as eight processes, over a link that delays and loses packets.

    tools/run python tools/check_network.py

Each process has a network namespace of its own, and this script is the switch between them, since not every kernel has
netem. It needs root, and leaves the machine's own network alone.
"""

import collections
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

PROCESSES = 8
DELAY_SECONDS = 0.001
LOSS = 0.001
# A packet socket with this option takes and gives a header that says which checksums are still to be made.
SOL_PACKET, PACKET_VNET_HDR, HEADER_BYTES = 263, 15, 10
ALL_PROTOCOLS = 3
# Without the first, MPICH would use shared memory. Over UCX's TCP, its MPI_Finalize may never return.
SETTINGS = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "wire"}


def address(rank: int) -> bytes:
    return struct.pack(">IH", 0x02000000, rank + 1)


def plug_in(rank: int) -> socket.socket:
    name = f"rank{rank}"
    for command in [
        f"netns add {name}",
        f"link add name {name} type veth peer name wire address {address(rank).hex(':')} netns {name}",
        f"link set dev {name} up",
        f"-n {name} address add 10.99.0.{rank + 1}/24 dev wire",
        f"-n {name} link set dev wire up",
        f"-n {name} link set dev lo up",
    ]:
        subprocess.run(["ip", *command.split()], check=True)
    port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS))
    port.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    port.bind((name, ALL_PROTOCOLS))
    return port


def switch(ports: list[socket.socket], job: subprocess.Popen[bytes]) -> None:
    by_address = {address(rank): [port] for rank, port in enumerate(ports)}
    under_way: collections.deque[tuple[float, socket.socket, bytes]] = collections.deque()
    dice, packets, lost = random.Random(0), 0, 0
    while job.poll() is None:
        wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else 0.1
        for port in select.select(ports, [], [], wait)[0]:
            packet, (_, _, kind, *_) = port.recvfrom(1 << 17)
            if kind == socket.PACKET_OUTGOING:
                continue
            packets += 1
            if dice.random() < LOSS:
                lost += 1
                continue
            targets = by_address.get(packet[HEADER_BYTES : HEADER_BYTES + 6], ports)
            under_way += ((time.monotonic() + DELAY_SECONDS, to, packet) for to in targets if to is not port)
        while under_way and under_way[0][0] <= time.monotonic():
            _, to, packet = under_way.popleft()
            to.send(packet)
    print(f"The link lost {lost} of {packets} packets.")


def main() -> int:
    if sys.argv[1:] != ["--isolated"]:
        return subprocess.call(["unshare", "--net", "--mount", sys.executable, __file__, "--isolated"])
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    subprocess.run(["ip", "link", "set", "dev", "lo", "up"], check=True)
    ports = [plug_in(rank) for rank in range(PROCESSES)]
    example = Path(__file__).parents[1] / "examples" / "data_parallel.py"
    each = ["sh", "-c", 'exec ip netns exec "rank$PMI_RANK" "$0" "$1"', sys.executable, str(example)]
    environment = os.environ | SETTINGS | {"JAX_COORDINATOR_ADDRESS": "10.99.0.1:61999", "MPIEXEC_TIMEOUT": "120"}
    with subprocess.Popen(
        ["mpiexec", "-hosts", "127.0.0.1", "-iface", "lo", "-n", str(PROCESSES), *each], env=environment
    ) as job:
        switch(ports, job)
    return job.returncode


if __name__ == "__main__":
    sys.exit(main())
