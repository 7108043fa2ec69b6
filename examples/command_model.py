"""A `command` plug-in to start from. It needs only Python's standard library, so it runs in any environment
or container. Copy it into your project's folder and add to drivebench.yaml:

models:
  mine: {kind: command, command: [python3, command_model.py]}
"""

import base64
import json
import sys


def respond(request):
    images = [base64.b64decode(image["data"]) for image in request["images"]]
    query = request["query"]
    answer = "No" if query["answer_format"] == "binary" else "A"
    if query["task"] == "qa":
        # A language model would be given request["system"], request["context"] and request["prompt"].
        return {"text": f"I was shown {len(images)} images, and looked at none.\nAnswer: {answer}"}

    speed_mps = request["observation"]["ego_speed_mps"] or 0.0
    waypoints = [{"t": t_s, "x": speed_mps * t_s, "y": 0.0} for t_s in query["times_s"]]
    return {"waypoints": waypoints, "answer": answer if query["task"] == "cte" else None}


def main():
    # Load your weights here, before the greeting.
    print(json.dumps({"protocol": 1}), flush=True)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            reply = respond(request)
        except Exception as error:  # Reporting a failure spares a restart.
            reply = {"error": repr(error)}
        print(json.dumps({"id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
