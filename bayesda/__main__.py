"""``python -m bayesda``."""

from bayesda._cli.main import main

main()
