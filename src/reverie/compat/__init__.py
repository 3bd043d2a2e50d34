"""The APIs of other memory systems, implemented on Reverie."""
