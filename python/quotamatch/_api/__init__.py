"""One module for each public function, or family of functions."""
