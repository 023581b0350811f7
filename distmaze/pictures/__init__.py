"""The drawing of a maze that the report and TensorBoard share.

`maze.py` decides what is drawn, as plain shapes. The report puts those on matplotlib's axes, for vector figures.
`raster.py` puts them in an image with Pillow, because importing matplotlib takes longer than a default run trains.
"""
