"""A stateful stand-in for Kubeflow Pipelines' API server, on loopback.

Every request body and every reply is checked against the models of `kfp_server_api`, which are generated
from KFP's OpenAPI file. It leaves out empty fields and pages its lists, as the real server does.
"""

import email
import json
import re
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import kfp_server_api.models as models
import yaml

# A collection's path: its model, the key of its rows in a list, and the key of a row's id.
COLLECTIONS = {
    "experiments": ("Experiment", "experiments", "experiment_id"),
    "pipelines": ("Pipeline", "pipelines", "pipeline_id"),
    "versions": ("PipelineVersion", "pipeline_versions", "pipeline_version_id"),
    "runs": ("Run", "runs", "run_id"),
    "recurringruns": ("RecurringRun", "recurringRuns", "recurring_run_id"),
}
PLAIN_TYPES = {"str": str, "bool": bool, "int": int, "datetime": str, "object": object}


class Refusal(Exception):
    pass


def check(value, kind):
    """Fail unless a JSON value has the shape of the OpenAPI type of that name."""
    if kind in PLAIN_TYPES:
        assert isinstance(value, PLAIN_TYPES[kind]), f"{value!r} is not a {kind}"
    elif match := re.fullmatch(r"list\[(.+)\]|dict\(str, (.+)\)", kind):
        for item in value if match[1] else value.values():
            check(item, match[1] or match[2])
    elif hasattr(model := getattr(models, kind), "allowable_values"):
        assert value in model.allowable_values, f"{value!r} is not a {kind}"
    else:
        types = {model.attribute_map[name]: type_ for name, type_ in model.openapi_types.items()}
        for key, item in value.items():
            assert key in types, f"{kind} has no field {key}"
            check(item, types[key])


def as_sent(document):
    """Without empty fields, and without a run's namespace, which KFP 2.17 keeps to itself."""
    if document.get("runs"):
        document = document | {"runs": [as_sent(run) for run in document["runs"]]}
    hidden = "namespace" if "run_id" in document else None
    return {name: value for name, value in document.items() if value and name != hidden}


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class KfpServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rows = {name: [] for name in COLLECTIONS}
        self.multi_user = False
        self.version = "2.17.0"
        self.behind_ui = True  # Whether requests pass through the UI's server, which has its own healthz.
        self.credential = None  # A header and the value that it must have.
        self.termination = [("CANCELING", {}), ("FAILED", {})]
        self.sign_in_page = None  # The status of a web page that answers a missing credential, as Dex does.
        self.faults = []  # A request pattern, and a status or "lost" for its next reply.
        self.story = [("SUCCEEDED", {})]  # A new run's state and nodes, one entry each time it is read.
        self.requests = []
        self.violations = []
        self.lock = threading.Lock()
        self._stories = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, collection, **fields):
        row = {COLLECTIONS[collection][2]: str(uuid.uuid4()), "created_at": now(), **fields}
        self.rows[collection].append(row)
        return row

    def answer(self, method, path, query, body):
        """The reply, and the name of its type."""
        if path == "healthz":
            ui = {"apiServerReady": True, "apiServerTagName": self.version}
            # Both say more than the OpenAPI file does.
            health = ui if self.behind_ui else {"tag_name": self.version}
            return health | {"multi_user": self.multi_user}, "object"
        if path == "pipelines/upload_version":
            return self._upload(query, body), "V2beta1PipelineVersion"
        if match := re.fullmatch(r"pipelines/([^/]+)/versions", path):
            return self._list("versions", query, pipeline_id=match[1])
        path = re.sub(r"pipelines/[^/]+/(?=versions/)", "", path)
        collection, row_id, verb = re.fullmatch(r"(\w+)(?:/([^:]+))?(?::(\w+))?", path).groups()
        kind = f"V2beta1{COLLECTIONS[collection][0]}"
        if (collection, row_id, method) == ("pipelines", None, "GET"):
            return self._list(collection, query, namespace=query.get("namespace"))
        if not row_id and method == "GET":
            return self._list(collection, query, **self._namespace(query))
        if not row_id:
            check(fields := json.loads(body), kind)
            return self._create(collection, fields), kind
        row = self._find(collection, row_id)
        if method == "GET":
            return self._advance(row), kind
        if method == "DELETE":
            self.rows[collection].remove(row)
            if query.get("propagation_policy") != "ORPHAN":
                self.rows["runs"] = [
                    run for run in self.rows["runs"] if run.get("recurring_run_id") != row_id
                ]
        elif verb == "terminate":
            if row.get("state") not in (None, "PENDING", "RUNNING"):
                raise Refusal(400, f"Failed to terminate a run {row_id}. Row not found")
            self._stories[row_id] = list(self.termination)
        else:
            row["status"] = f"{verb.upper()}D"
        return {}, "object"

    def _namespace(self, fields):
        if self.multi_user and not fields.get("namespace"):
            raise Refusal(400, "Namespace cannot be empty in multi-user mode")
        return {"namespace": fields["namespace"]} if self.multi_user else {}

    def _find(self, collection, row_id):
        for row in self.rows[collection]:
            if row[COLLECTIONS[collection][2]] == row_id:
                return row
        raise Refusal(404, f"ResourceNotFoundError: {row_id} not found")

    def _list(self, collection, query, **wanted):
        kind, key, _ = COLLECTIONS[collection]
        for predicate in json.loads(query.get("filter", "{}")).get("predicates", []):
            check(predicate, "V2beta1Predicate")
            wanted[predicate["key"]] = predicate["string_value"]
        rows = [row for row in self.rows[collection] if wanted.items() <= ({"namespace": None} | row).items()]
        rows.sort(key=lambda row: row["created_at"], reverse=query.get("sort_by", "").endswith(" desc"))
        start = int(query.get("page_token", 0))
        end = start + min(int(query.get("page_size", 20)), 200)
        page = {
            key: rows[start:end],
            "total_size": len(rows),
            "next_page_token": end < len(rows) and str(end),
        }
        return page, f"V2beta1List{kind}sResponse"

    def _create(self, collection, fields):
        if collection in ("experiments", "pipelines"):
            same = {"display_name": fields["display_name"], **self._namespace(fields)}
            if any(same.items() <= row.items() for row in self.rows[collection]):
                raise Refusal(409, "Already exist error")
            return self.add(collection, **fields)
        fields |= self._namespace(self._find("experiments", fields["experiment_id"]))
        reference = fields.get("pipeline_version_reference")
        sent = (self._find("versions", reference["pipeline_version_id"]) if reference else fields)[
            "pipeline_spec"
        ]
        spec = sent.get("pipeline_spec", sent)
        declared = spec["root"].get("inputDefinitions", {}).get("parameters", {})
        if unknown := fields["runtime_config"]["parameters"].keys() - declared.keys():
            raise Refusal(400, f"parameter(s) provided are not required by pipeline: {unknown}")
        if collection == "recurringruns":
            return self.add(collection, **fields, status=f"{fields['mode']}D")
        run = self.add(collection, **fields, state="PENDING")
        self._stories[run["run_id"]] = list(self.story)
        return run

    def _advance(self, run):
        if story := self._stories.get(run.get("run_id")):
            run["state"], nodes = story.pop(0)
            tasks = [{"display_name": name, "state": state} for name, state in nodes.items()]
            run["run_details"] = {"task_details": [{"task_id": "nameless"}, *tasks]}
        return run

    def _upload(self, query, body):
        fields = {"pipeline_id": query["pipelineid"], "display_name": query["name"]}
        self._find("pipelines", query["pipelineid"])
        if any(fields.items() <= row.items() for row in self.rows["versions"]):
            raise Refusal(409, "Failed to create a pipeline version")
        (part,) = email.message_from_bytes(body).get_payload()
        spec, *platform = yaml.safe_load_all(part.get_payload(decode=True))
        sent = {"pipeline_spec": spec, "platform_spec": platform[0]} if platform else spec
        return self.add("versions", **fields, description=query.get("description", ""), pipeline_spec=sent)


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        server, address = self.server, urlsplit(self.path)
        path = address.path.removeprefix("/apis/v2beta1/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get_content_maintype() == "multipart":
            body = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body
        if path.startswith("/"):
            return self.reply(404, "404 page not found")
        with server.lock:
            server.requests.append(request := f"{self.command} {path}")
            if (
                server.credential
                and (given := self.headers.get(server.credential[0])) != server.credential[1]
            ):
                if server.sign_in_page:
                    return self.reply(server.sign_in_page, "<html>Log in to your account</html>")
                return self.refuse(401, f"Unauthenticated: {given} is not valid")
            fault = next((fault for fault in server.faults if re.match(fault[0], request)), None)
            if fault:
                server.faults.remove(fault)
                if fault[1] != "lost":
                    return self.refuse(fault[1], "upstream connect error")
            try:
                document, kind = server.answer(self.command, path, dict(parse_qsl(address.query)), body)
                document = as_sent(document)
                check(document, kind)
            except Refusal as refusal:
                return self.refuse(*refusal.args)
            except AssertionError as violation:
                server.violations.append(str(violation))
                return self.refuse(400, str(violation))
            return None if fault else self.reply(200, json.dumps(document))

    do_GET = do_POST = do_DELETE = handle_request

    def refuse(self, status, message):
        check(
            document := {"code": {400: 3, 401: 16, 404: 5, 409: 6}.get(status, 14), "message": message},
            "GoogleRpcStatus",
        )
        self.reply(status, json.dumps(document))

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass
