"""Child processes that end with the command, even if it is killed.

A watcher process reads their ids from a pipe. However the command ends, the pipe closes, and the watcher cleans up.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

GRACE = 3  # seconds between SIGTERM and SIGKILL

Child = subprocess.Popen[bytes]


class Tether:
    def __init__(self, directory: str = "") -> None:
        """The directory is removed once the children have ended."""
        self._directory, self._lock = directory, threading.Lock()
        self._watcher: Child | None = None
        self._children: set[Child] = set()
        self._closed = False

    def start(self, command: Sequence[str], **options: Any) -> Child:
        """In a session of its own, so that Ctrl-C and a signal to the command's group reach only the command."""
        with self._lock:
            if self._closed:
                raise SystemExit  # ends a thread that outlived the command's work
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
            self._watcher = self._watcher or subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._directory],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            self._children.add(child)
            self._note(child.pid)
            return child

    def stop(self, children: Iterable[Child], descendants: bool = True) -> None:
        children = list(children)
        if descendants:
            end_trees([child.pid for child in children])
        for child in children:
            child.kill()
            child.wait()
            with self._lock:
                if child in self._children:
                    self._children.remove(child)
                    self._note(-child.pid)

    def close(self, descendants: bool = True) -> None:
        with self._lock:
            self._closed = True
        self.stop(self._children.copy(), descendants)
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)
        if self._watcher:
            with self._watcher:
                self._watcher.kill()

    def _note(self, number: int) -> None:
        assert self._watcher and self._watcher.stdin
        self._watcher.stdin.write(b"%d\n" % number)


def end_trees(leaders: Iterable[int]) -> None:
    """Ends session leaders, their descendants, and what has been orphaned in the process group of any of them."""
    import psutil

    def alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
        return False

    groups, family = set(leaders), set()
    for leader in list(groups):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(leader)
            family |= {process, *process.children(recursive=True)}
    groups |= {process.pid for process in family}
    for number in (signal.SIGTERM, signal.SIGKILL):
        for group in groups:
            with contextlib.suppress(OSError):
                os.killpg(group, number)
        deadline = time.monotonic() + GRACE
        while any(map(alive, family)) and time.monotonic() < deadline:
            time.sleep(0.005)


def watch(directory: str) -> None:
    """Each line is the id of a child that has started or, negated, of one that has ended."""
    running: set[int] = set()
    for number in map(int, sys.stdin):
        running = running | {number} if number > 0 else running - {-number}
    end_trees(running)
    if directory:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    watch(sys.argv[1])
