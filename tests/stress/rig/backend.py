"""A push destination that keeps no bodies, since a run sends millions of samples."""

import collections
import re
import struct

import snappy
from harness.receiver import Receiver

_JOB_FAULTS = re.compile(rb"\x08__name__\x12\x1bcontainer_perf_events_total.{0,40}?"
                         rb"\x0bpage-faults\n.\n\x02id\x12.[\w/-]+/job-(\d+)"
                         rb".{10,20}?test-node\x12.\x09(.{8})", re.DOTALL)
_COLLECTION = re.compile(rb"cgmeter_agent_collections_total.{10,20}?test-node\x12.\x09(.{8})",
                         re.DOTALL)


def _number(bits):
    return struct.unpack("<d", bits)[0]


class Backend(Receiver):
    """Remote-Write at `url` gives `page_faults` by job and the numbers of the `collections`.

    `accepted_at` counts requests by their path. While `is_down`, the answer is 503.
    """

    def __init__(self):
        super().__init__(fault=self.take)
        self.requests = collections.deque(maxlen=0)
        self.page_faults, self.collections = {}, set()
        self.accepted_at = collections.Counter()
        self.is_down = False

    def take(self, handler, request):
        if self.is_down:
            return handler.answer(request, 503)
        if self.origin + request.path == self.url:
            body = snappy.uncompress(handler.read(request))
            for number, bits in _JOB_FAULTS.findall(body):
                # Neither a leading zero nor a stale marker, which is NaN.
                if _number(bits) > 0:
                    self.page_faults[int(number)] = _number(bits)
            self.collections.update(_number(bits) for bits in _COLLECTION.findall(body))
        self.accepted_at[request.path] += 1
        return handler.answer(request, 200)
