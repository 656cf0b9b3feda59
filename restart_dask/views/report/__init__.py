"""A result as one HTML file. Each command's module says which `parts` its report has."""
