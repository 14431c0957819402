"""label-grid: the leg classifier of Hayashi, Oshima, Tanabiki and Aoki, and its training."""
