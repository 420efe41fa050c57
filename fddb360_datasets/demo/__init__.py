"""The whole pipeline on a made-up source, for people who have no FDDB yet."""
