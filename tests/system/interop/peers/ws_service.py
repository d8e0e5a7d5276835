"""Echoes each WebSocket message, but answers "bye" by closing with the code 4000."""

from websockets.sync.server import ServerConnection, serve


def echo(socket: ServerConnection) -> None:
    for message in socket:
        if message == "bye":
            socket.close(4000)
            return
        socket.send(message)


with serve(echo, "127.0.0.1", 0, compression=None) as server:
    print(f"listening on http://127.0.0.1:{server.socket.getsockname()[1]}")
    server.serve_forever()
