"""`python -m tests.command_memory ARGUMENTS` runs `train`, and prints this rank's peak memory."""

import atexit
import os
import runpy


def print_peak():
    from tests.peak_memory import megabytes

    print(f"rank {os.environ.get('RANK', 0)}: {megabytes('VmHWM'):.0f} MB", flush=True)


if __name__ == "__main__":
    atexit.register(print_peak)
    runpy.run_module("dcpfast.train", run_name="__main__")
