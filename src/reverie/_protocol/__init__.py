"""One typed request for each operation, with its result. All input is validated here, whichever way it arrives."""
