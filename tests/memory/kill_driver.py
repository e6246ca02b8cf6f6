"""Runs `qunyou ARGUMENTS` on copies of a home, killing the Nth copy's process at its Nth write.

    python kill_driver.py HOME COPIES "ARGUMENTS" "ARGUMENTS TO RUN AFTERWARDS"

Each process is forked from this one, which spares it the imports.
"""

import gc
import itertools
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from qunyou.cli.running import run


def die_at(count):
    """Before each change that another process could see. Opening a lock file is none."""
    steps = itertools.count(1)

    def step(event, arguments):
        writes = event == "open" and arguments[2] & os.O_CREAT and "locks" not in str(arguments[0])
        writes = writes and not isinstance(arguments[0], int)
        if (writes or event in ("os.rename", "os.remove")) and next(steps) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(step)


def in_child(home, arguments, kill_at=0):
    if not (pid := os.fork()):
        if kill_at:
            die_at(kill_at)
        os._exit(run([*arguments.split(), "--home", str(home)]))
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def main(home, copies, arguments, afterwards):
    def rehearse():
        spare = shutil.copytree(home, Path(copies).with_name("rehearsal"))
        for words in (arguments, afterwards):
            run([*words.split(), "--home", str(spare)])

    # In a thread, which takes its connections with it. No thread may be running at a fork.
    threading.Thread(target=rehearse).start()
    while others := [each for each in threading.enumerate() if each is not threading.main_thread()]:
        others[0].join()
    gc.freeze()
    for count in itertools.count(1):
        copy = shutil.copytree(home, Path(copies) / str(count))
        code = in_child(copy, arguments, kill_at=count)
        assert code in (0, -signal.SIGKILL), (count, code)
        assert in_child(copy, afterwards) == 0, count
        if code == 0:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
