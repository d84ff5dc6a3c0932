"""The `brinkbot` command."""

from brinkbot import cli
from brinkbot.core.garbage_collection import freeze_gc


def main() -> None:
    """Run the command line, with the imported modules excluded from garbage collection."""
    freeze_gc()
    cli.main()


if __name__ == "__main__":
    main()
