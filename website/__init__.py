"""The build of the site, and the checks of its chapters."""
