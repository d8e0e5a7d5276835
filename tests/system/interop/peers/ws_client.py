"""Sends each line of input, a JSON string, to a WebSocket URL, and prints what comes back."""

import json
import sys
from itertools import chain

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

for first in sys.stdin:
    try:
        with connect(sys.argv[1], proxy=None) as socket:
            for line in chain([first], sys.stdin):
                socket.send(json.loads(line))
                print(json.dumps(socket.recv(timeout=30)))
    except InvalidStatus as refusal:
        print(json.dumps({"refused": refusal.response.status_code}))
    except ConnectionClosed as end:
        print(json.dumps({"closed": end.rcvd and end.rcvd.code}))
