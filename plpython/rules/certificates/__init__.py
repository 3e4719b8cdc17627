"""How many published links are false: the sample, the bound and the words for it."""
