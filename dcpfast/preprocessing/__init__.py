"""From objects and tables to the attributes and links that training takes."""
