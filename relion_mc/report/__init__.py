"""What a job tells its users: the terminal, the page, the PDF and the selection of micrographs."""
