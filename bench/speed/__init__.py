"""Speed and memory beside peers: `python -m bench.speed.FAMILY DATA_FOLDER`."""
