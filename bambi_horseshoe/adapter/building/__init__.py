"""A frame and expanded terms to Bambi's response, terms and design matrices."""
