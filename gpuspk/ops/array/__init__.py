"""Microphone arrays: beamforming, SRP-PHAT, spatial cues and rank fusion."""
