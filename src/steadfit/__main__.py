"""`python -m steadfit`."""

import sys

from steadfit.cli import main

if __name__ == "__main__":
    sys.exit(main())
