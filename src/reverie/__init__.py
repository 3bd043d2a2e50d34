from reverie.errors import ReverieWarning as ReverieWarning
