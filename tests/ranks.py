"""Runs a function on several real processes. They fork from a server that has imported torch."""

import multiprocessing
import os
import warnings

import torch

from dcpfast.core.distributed import joined_ranks
from tests.support import free_port

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["dcpfast.cli.train", "tests.rank_cases", "tests.rank_commands"])
PATIENCE = 200  # seconds


def _as_rank(environment, results, function, *arguments):
    os.environ.update(environment)
    torch.set_num_threads(1)
    warnings.filterwarnings("error", category=RuntimeWarning)
    try:
        results.send(function(*arguments))
    except Exception as error:
        results.send(error)
        raise


def on_ranks(size, function, *arguments, ranks=None, **variables):
    """Set torchrun's variables, and return what the function returns on the `ranks`, or on all."""
    shared = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", **variables}
    pipes, processes = [CONTEXT.Pipe(duplex=False) for _ in range(size)], []
    try:
        for rank, (_, sender) in enumerate(pipes):
            environment = {name: str(value) for name, value in (shared | {"RANK": rank}).items()}
            processes.append(
                CONTEXT.Process(target=_as_rank, args=(environment, sender, function, *arguments))
            )
            processes[-1].start()
            sender.close()
        return [_received(pipes[rank][0]) for rank in ranks or range(size)]
    finally:
        for process in processes:
            process.kill()
            process.join()


def _received(pipe):
    assert pipe.poll(PATIENCE), "a rank hangs"
    if isinstance(result := pipe.recv(), Exception):
        raise result
    return result


def in_ranks(function, *arguments):
    with joined_ranks(torch.device("cpu")) as comm, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert comm.size == int(os.environ["WORLD_SIZE"])
        result = function(comm, *arguments)
        comm.all_reduce(0)
    return result
