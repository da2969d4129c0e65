"""`python -m unflip`."""

from unflip.cli import main

if __name__ == "__main__":
    main()
