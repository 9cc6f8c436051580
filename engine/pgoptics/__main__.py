"""`python -m pgoptics`."""

from pgoptics.cli.main import main

main()
