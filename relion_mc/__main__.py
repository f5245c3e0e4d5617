"""`python -m relion_mc`."""

from relion_mc.cli.main import console

if __name__ == "__main__":
    console()
