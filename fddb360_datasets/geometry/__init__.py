"""Boxes, ellipses, polygons and masks, and the labels that are made of them."""
