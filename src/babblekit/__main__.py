"""The entry point of `python -m babblekit`."""

from babblekit.cli import main

if __name__ == "__main__":
    main()
