"""report.html: a page that needs no server, and the data files that keep it current."""
