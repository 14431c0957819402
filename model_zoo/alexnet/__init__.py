"""pose-alexnet: the model of Zecha, Eggert and Lienhart, and its training."""
