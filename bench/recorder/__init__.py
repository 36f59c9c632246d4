"""The parts of the recorder's benchmark."""
