"""One service: its detector, its history and its advice, with its state in named parts."""
