"""shop.py [fork]: prints a line, and computes until it is killed."""

import os
import sys


def price(value):
    for step in range(1000):
        value = (value * value + step) % 1000003
    return value


def checkout():
    print("warm", flush=True)
    while True:
        price(3)


def serve():
    if sys.argv[1:] == ["fork"] and os.fork():
        os.wait()
    checkout()


serve()
