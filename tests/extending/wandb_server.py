"""A stand-in for W&B's server on this machine, which knows one run and only its history."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.history = []
        self.takes_rows = True
        """If not, it answers them with 503."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, query, variables):
        project = {"id": "1", "name": "ppo-db", "entity": {"id": "1", "name": "tester"}}
        run = {"id": "1", "name": variables.get("name"), "displayName": "run", "config": "{}", "project": project}
        run |= {"historyLineCount": len(self.history), "eventsLineCount": 0, "logLineCount": 0, "eventsTail": "[]"}
        run |= {"historyTail": json.dumps(self.history[-1:]), "summaryMetrics": "{}", "wandbConfig": '{"t": 1}'}
        if "RunResumeStatus" in query:
            return {"model": project | {"bucket": run if self.history else None}}
        if "upsertBucket" in query:
            return {"upsertBucket": {"bucket": run, "inserted": not self.history}}
        if "createRunFiles" in query:
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
        return {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self.path == "/graphql":
            self._reply(200, {"data": self.server.answer(request["query"], request.get("variables") or {})})
        elif self.server.takes_rows:
            if rows := request.get("files", {}).get("wandb-history.jsonl"):
                self.server.history[rows["offset"] :] = rows["content"]
            self._reply(200, {})
        else:
            self._reply(503, {})

    def _reply(self, status, content):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
