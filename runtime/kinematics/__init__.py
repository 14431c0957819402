"""From a video of one athlete to cycles, kicks and key poses, on NumPy alone."""
