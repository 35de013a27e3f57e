"""udp.py receive|send ADDRESS [BURST PAUSE [SECONDS]]: the two ends of a flood.

Each datagram is many small segments, which the receiving kernel takes apart in its softirq. That
makes the softirq long beside the sender's work, and beside the interrupt that starts it.
"""

import signal
import socket
import sys
import time

PORT, UDP_SEGMENT, SEGMENT_BYTES, SEGMENTS = 9000, 103, 64, 64

with socket.socket(socket.AF_INET6 if ":" in sys.argv[2] else socket.AF_INET,
                   socket.SOCK_DGRAM) as end:
    address = (sys.argv[2], PORT)
    if sys.argv[1] == "receive":
        end.bind(address)
        print("ready", flush=True)
        signal.pause()
    end.setsockopt(socket.SOL_UDP, UDP_SEGMENT, SEGMENT_BYTES)
    end.connect(address)
    datagram = bytes(SEGMENT_BYTES * SEGMENTS)
    print("ready", flush=True)
    signal.alarm(int(sys.argv[5]) if sys.argv[5:] else 0)
    while True:
        for _ in range(int(sys.argv[3])):
            end.send(datagram)
        time.sleep(float(sys.argv[4]))
