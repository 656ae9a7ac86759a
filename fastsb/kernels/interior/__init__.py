"""An interior-point solver that fits one toy in each vector lane."""
