"""The learned auditory model: voice activity detection, source separation, routing and encoders."""
