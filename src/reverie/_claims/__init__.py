"""Claims: finding them in what people say, linking those that change, and making a profile of them."""
