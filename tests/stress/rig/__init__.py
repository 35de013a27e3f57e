"""What the stress runs share."""

import os

KIB = 1024
MIB = 1024 * KIB
LOCK_SITES_BYTES = 3 * MIB  # room for the 1,024 sites that the agent keeps, with their series


def size(full, small):
    """`make test-stress` takes the small one."""
    return small if os.environ.get("STRESS_SMALL") else full


def report(what, figures):
    print(f"\n{what}: {figures}", flush=True)
