"""Runs a command, and then prints its seconds by the clock and the processor, and its megabytes.

It is a process of its own because a child's peak memory starts at its parent's.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:])
    seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"\n{seconds} {used.ru_utime + used.ru_stime} {megabytes}")
    sys.exit(status)
