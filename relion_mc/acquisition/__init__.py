"""What the microscope wrote about its movies, and importing them."""
