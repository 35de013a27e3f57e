"""The promises that hold from any scrape to the next."""

import collections

BLAME = "cgmeter_blame_seconds_total"
WAITS = {"cpu": "cgmeter_runqueue_wait_seconds_sum", "lock": "cgmeter_lock_wait_seconds_total"}
COLLECTIONS = "cgmeter_agent_collections_total"
# These start from zero when they return, which a scraper that misses a collection cannot see.
RANKED = (BLAME, "cgmeter_lock_caller_wait_seconds_total")


def _counters(metrics):
    lines = [line.split() for line in metrics.text.splitlines() if line.startswith("# TYPE")]
    gauges = {name for _, _, name, kind in lines if kind == "gauge"}
    samples = metrics.select()
    series = {(sample.name, frozenset(sample.labels.items())): sample.value for sample in samples}
    assert len(series) == len(samples), "a series is there twice"
    assert all(value >= 0 for value in series.values()), "a value is negative or NaN"
    return {key: value for key, value in series.items() if key[0] not in gauges}


class Watchdog:
    """Counters never fall; with `sums`, the increases of blame add up to those of the waits.

    A series that ends and returns starts from zero. Check in between, or call forget().
    """

    def __init__(self, sums):
        self.sums = sums
        self.counters_checked = self.sums_checked = 0
        self.forget()

    def forget(self):
        self.last, self.collection = {}, -1

    def check(self, metrics):
        now, collection = _counters(metrics), metrics.value(COLLECTIONS)
        follows = collection == self.collection + 1
        for key in now.keys() & self.last.keys():
            if follows or key[0] not in RANKED:
                assert now[key] >= self.last[key], f"{key} fell from {self.last[key]}"
                self.counters_checked += 1
        if follows and self.sums:
            self.check_sums(now)
        self.last, self.collection = now, collection

    def check_sums(self, now):
        waited, blamed = collections.Counter(), collections.Counter()
        for key, value in now.items():
            name, labels = key[0], dict(key[1])
            increase = value - self.last.get(key, 0)
            if name == BLAME:
                blamed[labels["id"], labels["resource"]] += increase
            for resource, metric in WAITS.items():
                if name == metric:
                    waited[labels["id"], resource] += increase
        for key in waited.keys() | blamed.keys():
            assert abs(waited[key] - blamed[key]) < 1e-6, (key, waited[key], blamed[key])
            self.sums_checked += waited[key] > 0
