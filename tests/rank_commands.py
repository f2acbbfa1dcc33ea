"""The train command as one of several ranks, with the faults that such a job can meet.

As a module, it is the command with a second rank that is killed in its third epoch.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from typer.testing import CliRunner

from dcpfast.__main__ import app
from dcpfast.core.distributed import joined_ranks
from dcpfast.core.storage import npy
from dcpfast.training import trainer
from dcpfast.training.checkpoints import interval


def lose_second_rank(how):
    check = trainer._check_loss

    def check_or_leave(name, value, where):
        if (os.environ["RANK"], name, where) == ("1", "total", "epoch 3 of training"):
            os.kill(os.getpid(), how)
        check(name, value, where)

    trainer._check_loss, interval.SaveInterval.is_due = check_or_leave, lambda *_: True


def train(arguments, lost_by=None):
    """`{rank}` in an argument is this rank's number. Even small arrays are mapped from disk."""
    npy._LEAST_BYTES = 1
    if lost_by:
        lose_second_rank(lost_by)
    words = [word.format(rank=os.environ["RANK"]) for word in arguments]
    result = CliRunner().invoke(app, ["train", *words], catch_exceptions=False)
    return result.exit_code, result.output


def finds_a_slow_rank_joined():
    join = torch.distributed.init_process_group

    def join_slowly(*arguments, **settings):
        join(*arguments, **settings)
        time.sleep(0.3)
        Path("joined").touch()

    if os.environ["RANK"] == "1":
        torch.distributed.init_process_group = join_slowly
    with joined_ranks(torch.device("cpu")):
        return Path("joined").exists()


if __name__ == "__main__":
    lose_second_rank(signal.SIGKILL)
    app(["train", *sys.argv[1:]])
