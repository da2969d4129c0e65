"""`python -m unflip`."""

from unflip.cli import program

if __name__ == "__main__":
    program()
