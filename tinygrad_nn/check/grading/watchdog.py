"""A script that kills a submission, and the processes that it started, when standard input is closed.

The grader holds the other end of that pipe, which the system closes however the grader ends. A thread or a
signal handler in the submission's own process would not run during a loop in C.
"""

import os
import signal
import subprocess
import sys

if __name__ == "__main__":
    try:
        sys.stdin.read()
    finally:  # on Windows, Ctrl-C reaches this process too
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", sys.argv[1]])
        else:
            os.killpg(int(sys.argv[1]), signal.SIGKILL)
