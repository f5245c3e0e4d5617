"""The command line: RELION's flags in, validated settings out."""
