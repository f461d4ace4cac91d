# Folders are added from the lowest layer up.
