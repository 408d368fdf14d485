"""The `padplan` command."""

import signal
import sys

from padplan._native import run_command


def main() -> int:
    """Run the command with this process's arguments, and give its exit status."""
    # Python's handler only sets a flag, which native code never looks at.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
