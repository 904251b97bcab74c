"""A scripted Agent Client Protocol agent, for behaviour that opencode does not exercise.

Its argument is a JSON object that maps each method to a list of exchanges, one per request. An exchange is a
list of messages to send, the last of which is the response. Every received message is copied to stderr.
"""

import json
import sys

script = json.loads(sys.argv[1])


def receive_message():
    line = sys.stdin.readline() or sys.exit()
    print(line, end="", file=sys.stderr, flush=True)
    return json.loads(line)


while True:
    request = receive_message()
    if not script.get(request["method"]):
        continue
    for message in script[request["method"]].pop(0):
        if "exit" in message:
            sys.exit(message["exit"])
        response_id = {} if "method" in message else {"id": request["id"]}
        print(json.dumps({"jsonrpc": "2.0", **response_id, **message}), flush=True)
        if "method" in message and "id" in message:
            receive_message()
