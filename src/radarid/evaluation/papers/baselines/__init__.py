"""The methods that Ren & Jiang 2017 compare with."""
