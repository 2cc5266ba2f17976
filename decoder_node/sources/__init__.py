"""Files, folders and cameras: naming them, opening them, and their timestamps."""
