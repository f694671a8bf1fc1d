"""Why, where and since when: metric ranking, zones, the I/O model and changepoints. No I/O."""
