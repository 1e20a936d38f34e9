"""Signing in to buckets with the clouds' real SDKs, and reading what other tools have put there.

One server on this machine plays every cloud. The credentials are made up, and the PATH is empty.
"""

import base64
import hashlib
import io
import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from loopback import self_signed, web_server

from tuneline import Data
from tuneline.bucket_sign_in import sign_in
from tuneline.bucket_urls import may_hold_password, with_account
from tuneline.errors import InputError, SetupError
from tuneline.records import DataRef
from tuneline.runtime.staging import StagedData, locate
from tuneline.store import Store

AZURE = "abfss://box@acct.dfs.core.windows.net"
LATER, LATER_SECONDS = "2099-01-01T00:00:00Z", 4070908800
STAMPS = [("ETag", '"1"'), ("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")]
KEYS = "aws_access_key_id = {}\naws_secret_access_key = dummy\n"
SSO = "sso_start_url = start\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"
ROLE = (
    "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId>"
    f"<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>{LATER}</Expiration>"
    "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
)


class Cloud:
    def __init__(self):
        self.objects, self.region, self.proof = {"key": b"value"}, None, ""

    def __call__(self, request):
        url = urlsplit(request.path)
        if url.path.startswith("/box"):
            self.proof = request.headers.get("Authorization") or url.query
            return self.bucket(request, unquote(url.path)[5:], dict(parse_qsl(url.query)))
        if b"Action=AssumeRole" in request.body:
            return 200, ROLE.encode()
        if request.headers.get("x-amz-sso_bearer_token", LATER) != LATER:
            return 401, {}, ("x-amzn-ErrorType", "UnauthorizedException")
        role = {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t"}
        answers = {
            "/federation/credentials": {"roleCredentials": role | {"expiration": LATER_SECONDS * 1000}},
            "/token": {"access_token": "federated", "expires_in": 3600},
            "/serviceAccounts/a@b:generateAccessToken": {"accessToken": "impersonated", "expireTime": LATER},
            "/identity": {"access_token": "managed", "expires_on": str(LATER_SECONDS), "resource": "r"},
        }
        return (200, answers[url.path]) if url.path in answers else (403, {"error": "invalid_grant"})

    def bucket(self, request, key, query):
        if self.region and f"/{self.region}/s3/" not in self.proof:
            return 301, b"", ("x-amz-bucket-region", self.region)
        if request.command == "PUT":
            self.objects[key] = request.body
            return 200, b"", *STAMPS
        if "list-type" not in query:
            return (200, self.objects[key], *STAMPS) if key in self.objects else (404, b"")
        prefix, items = query.get("prefix", ""), set()
        for name in (name for name in self.objects if name.startswith(prefix)):
            first, slash, _ = name.removeprefix(prefix).partition("/")
            facts = f"<Size>{len(self.objects[name])}</Size><LastModified>{LATER}</LastModified>"
            items.add(
                f"<CommonPrefixes><Prefix>{prefix}{first}/</Prefix></CommonPrefixes>"
                if slash and "delimiter" in query
                else f"<Contents><Key>{name}</Key>{facts}</Contents>"
            )
        return 200, f"<ListBucketResult>{''.join(sorted(items))}</ListBucketResult>".encode()


@pytest.fixture(autouse=True)
def cloud(workspace, monkeypatch):
    for name in list(os.environ):
        if re.match(r"AWS_|AZURE_|GOOGLE_|CLOUDSDK_|SERVICE_ACCOUNT$|.*_PROXY$", name.upper()):
            monkeypatch.delenv(name)
    with web_server(cloud := Cloud()) as server:
        cloud.url, cloud.requests = server.url, server.requests
        cloud.set = lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]
        cloud.set(HOME=str(workspace), PATH=str(workspace / "no-programs"))
        cloud.set(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
        cloud.set(AWS_ENDPOINT_URL=server.url, AWS_METADATA_ENDPOINT=server.url)
        cloud.set(GCE_METADATA_HOST=server.address, GCE_METADATA_IP=server.address)
        cloud.set(IDENTITY_ENDPOINT=f"{server.url}/identity", IDENTITY_HEADER="dummy")
        # Whatever was meant for another host would arrive here, and fail the test.
        cloud.set(HTTPS_PROXY=server.url, HTTP_PROXY=server.url, NO_PROXY="127.0.0.1")
        yield cloud
    assert [request.path for request in server.requests if not request.path.startswith("/")] == []


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def proof(cloud, url):
    assert Store(url, endpoint=cloud.url).get("key") == b"value"
    return cloud.proof


def refusal(cloud, url):
    with pytest.raises(SetupError) as caught:
        proof(cloud, url)
    assert not cloud.proof
    return caught.value


def sso_token(expiry):
    write(
        f".aws/sso/cache/{hashlib.sha1(b'start').hexdigest()}.json",
        {"accessToken": expiry, "expiresAt": expiry},
    )


@pytest.fixture
def aws_profiles(workspace, monkeypatch):
    from botocore.credentials import SSOProvider

    # botocore looks for the home folder once, as it is imported.
    monkeypatch.setattr(SSOProvider, "_SSO_TOKEN_CACHE_DIR", str(workspace / ".aws/sso/cache"))
    write(".aws/credentials", f"[default]\n{KEYS.format('DEFAULT')}[work]\n{KEYS.format('WORK')}")
    write("made", {"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "dummy"})
    profiles = {
        "work": "region = eu-west-3\n",
        "sso": SSO,
        "expired": SSO,
        "role": "role_arn = arn:aws:iam::123456789012:role/r\nsource_profile = work\nregion = us-east-1\n",
        "process": "credential_process = /bin/cat made\n",
    }
    write(".aws/config", "".join(f"[profile {name}]\n{lines}" for name, lines in profiles.items()))


@pytest.mark.parametrize(
    ("profile", "signed"),
    [
        (None, "DEFAULT/"),
        ("work", r"WORK/\d+/eu-west-3/"),
        ("sso", "SSO/"),
        ("role", "ROLE/"),
        ("process", "PROC"),
    ],
)
def test_an_aws_profile_signs_in(profile, signed, cloud, aws_profiles):
    sso_token(LATER)
    cloud.set(**{"AWS_PROFILE": profile} if profile else {})

    assert re.search(f"Credential={signed}", proof(cloud, "s3://box"))
    proof(cloud, "s3://box")
    assert len(cloud.requests) == 2 + (profile in ("sso", "role"))


@pytest.mark.parametrize(
    ("profile", "words"), [("expired", "SSO session"), ("wrok", r"\(wrok\) could not be")]
)
def test_a_profile_that_cannot_sign_in_says_why(profile, words, cloud, aws_profiles):
    sso_token("2020-01-01T00:00:00Z")
    cloud.set(AWS_PROFILE=profile)

    error = refusal(cloud, "s3://box")

    assert error.reason == "Unauthorized"
    assert re.search(f"^Cannot sign in to s3://box: .*{words}.*aws sso login", str(error))


def test_keys_in_the_environment_come_first_and_need_no_extra(cloud, aws_profiles, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    cloud.set(AWS_PROFILE="work", AWS_ACCESS_KEY_ID="MINE", AWS_SECRET_ACCESS_KEY="dummy")

    assert "Credential=MINE/" in proof(cloud, "s3://box")


def test_a_profile_or_a_variable_may_give_the_endpoint(cloud, monkeypatch):
    write(".aws/config", f"[default]\nendpoint_url = {cloud.url}\n{KEYS.format('OURS')}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert sign_in("s3://box")["endpoint"] == cloud.url
    assert Store("s3://box").get("key") == b"value"

    cloud.proof = ""
    cloud.set(AWS_ENDPOINT_URL_S3=f"{cloud.url}/other")
    assert "Unset it" in str(refusal(cloud, "s3://box"))
    with pytest.raises(SetupError, match="/other/box/key"):
        Store("s3://box").get("key")


def test_a_profile_with_only_a_region_leaves_the_machines_identity_to_sign_in(cloud):
    write(".aws/config", "[default]\nregion = eu-west-3\n")
    cloud.set(AWS_EC2_METADATA_DISABLED="false")

    assert "no metadata server gave any. Sign in with" in str(refusal(cloud, "s3://box"))
    assert cloud.requests[0].path == "/latest/api/token"


@pytest.mark.parametrize("url", ["s3://box", "gs://box"])
def test_a_metadata_server_that_is_switched_off_is_not_asked(url, cloud):
    assert "there are no credentials" in str(refusal(cloud, url))
    assert cloud.requests == []


@pytest.mark.parametrize(("url", "name"), [("s3://box", "AWS"), ("gs://box", "GOOGLE"), (AZURE, "AZURE")])
def test_a_public_bucket_needs_no_sign_in(url, name, cloud):
    cloud.set(**{f"{name}_SKIP_SIGNATURE": "true"})
    assert (proof(cloud, url), len(cloud.requests)) == ("", 1)


def google_file(url, kind="workload"):
    write("subject", "dummy")
    source = {"token_url": f"{url}/token", "audience": "pool"}
    federated = source | {"type": "external_account", "subject_token_type": "jwt"}
    federated["credential_source"] = {"file": os.path.abspath("subject")}
    target = {"service_account_impersonation_url": f"{url}/serviceAccounts/a@b:generateAccessToken"}
    person = source | {"type": "external_account_authorized_user"}
    person |= dict.fromkeys(["refresh_token", "client_id", "client_secret"], "dummy")
    files = {"workload": federated, "workload as another": federated | target, "workforce": person}
    write(".config/gcloud/application_default_credentials.json", files[kind])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "token"),
    [("workload", "federated"), ("workforce", "federated"), ("workload as another", "impersonated")],
)
def test_a_federated_google_account_signs_in(kind, token, cloud, workspace):
    with web_server(cloud, pem := self_signed(workspace)) as secure:
        cloud.set(REQUESTS_CA_BUNDLE=str(pem.cert))
        google_file(secure.url, kind)
        assert proof(cloud, "gs://box") == f"Bearer {token}"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_google_sign_in_that_fails_says_why(cloud):
    google_file(f"{cloud.url}/revoked")
    assert re.search("invalid_grant.*application-default login", str(refusal(cloud, "gs://box")))

    cloud.set(GOOGLE_APPLICATION_CREDENTIALS="subject")
    assert "subject is not a JSON object" in str(refusal(cloud, "gs://box"))


def azure_login(cloud, credential):
    Path(".azure").mkdir()
    Path(".azure/azureProfile.json").write_text('{"subscriptions": [{}]}', encoding="utf-8-sig")
    cloud.set(AZURE_TOKEN_CREDENTIALS=credential)  # Only this one of the SDK's chain, which has programs too.


def test_azures_sdk_signs_in(cloud):
    azure_login(cloud, "ManagedIdentityCredential")

    assert proof(cloud, AZURE) == "Bearer managed"
    assert "azsdk-python-identity" in cloud.requests[0].headers["User-Agent"]


def test_an_azure_sign_in_that_fails_says_why(cloud):
    azure_login(cloud, "EnvironmentCredential")
    assert re.search("EnvironmentCredential.*az login", str(refusal(cloud, AZURE)))


KEY = base64.b64encode(b"dummy").decode()


@pytest.mark.parametrize(
    ("variables", "signed"),
    [
        ({"ACCOUNT_NAME": "acct", "ACCOUNT_KEY": KEY}, "SharedKey acct:"),
        ({"ACCOUNT": "acct", "KEY": KEY}, "SharedKey acct:"),
        ({"CONNECTION_STRING": f"AccountName=acct;AccountKey={KEY};"}, "SharedKey acct:"),
        ({"CONNECTION_STRING": "AccountName=acct;SharedAccessSignature=sv=1&sig=dummy"}, "sv=1&sig=dummy"),
    ],
)
def test_azures_keys_are_read_by_each_of_their_names(variables, signed, cloud):
    cloud.set(**{f"AZURE_STORAGE_{name}": value for name, value in variables.items()})
    assert proof(cloud, "az://box").startswith(signed)


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [("s3://box", "boto3", "aws"), ("gs://box", "google.auth", "gcp"), (AZURE, "azure.identity", "azure")],
)
def test_a_missing_extra_is_named_before_anything_is_asked(url, module, extra, cloud, monkeypatch):
    write(".aws/config", f"[default]\n{SSO}")
    google_file(cloud.url)
    write(".azure/azureProfile.json", {"subscriptions": [{}]})
    monkeypatch.setitem(sys.modules, module, None)

    assert f'".[{extra}]"' in str(refusal(cloud, url))
    assert cloud.requests == []


def test_an_azure_url_comes_to_name_its_account(cloud):
    full = "az://box@acct.blob.core.windows.net/a b"
    assert "names no storage account" in str(refusal(cloud, "az://box"))
    assert Data("https://acct.blob.core.windows.net/box/a%20b").source == full

    cloud.set(AZURE_STORAGE_ACCOUNT_NAME="acct")
    assert with_account("az://box/a b") == full
    assert [with_account(url) for url in (AZURE, "s3://box", "folder")] == [AZURE, "s3://box", "folder"]


def test_a_container_is_no_password():
    assert not may_hold_password(f"{AZURE}/a@b")
    for url in (f"{AZURE}/a?sig=s", "az://me:pw@a.blob.core.windows.net", "s3://key@box.example/a"):
        with pytest.raises(InputError, match="password"):
            Data(url)


def test_data_of_another_azure_account_does_not_go_to_the_stores_endpoint(cloud):
    cloud.set(AZURE_STORAGE_TOKEN="dummy")
    store = Store(AZURE, endpoint=cloud.url)

    sources = [DataRef(source=f"az://box@{account}.blob.core.windows.net/a") for account in ("acct", "other")]

    assert [locate(store, source)[0].endpoint for source in sources] == [cloud.url, None]


@pytest.fixture
def s3(cloud):
    cloud.set(AWS_ACCESS_KEY_ID="MINE", AWS_SECRET_ACCESS_KEY="dummy")
    return Store("s3://box/store", endpoint=cloud.url, region="us-west-2")


def test_a_companys_own_authority_is_trusted(cloud, s3, workspace):
    with web_server(cloud, pem := self_signed(workspace, authority=False)) as secure:
        cloud.set(AWS_CA_BUNDLE=str(pem.cert))
        assert Store("s3://box", endpoint=secure.url).get("key") == b"value"


@pytest.mark.parametrize("first", ["read", "list", "write"])
def test_a_bucket_of_another_region_is_found_once(first, cloud, s3):
    cloud.region = f"eu-{first}-1"
    cloud.objects["store/key"] = b"value"

    if first == "write":
        s3.put("new", io.BytesIO(b"whole"))
        assert cloud.objects["store/new"] == b"whole"
    else:
        assert s3.get("key") == b"value" if first == "read" else s3.list("") == ["key"]

    cloud.requests.clear()
    assert Data("s3://box/key").download("cache", s3).read_bytes() == b"value"
    assert all(f"/{cloud.region}/" in request.headers["Authorization"] for request in cloud.requests)


@pytest.mark.parametrize("url", ["s3://box/d", "s3://box/d/", "s3://box"])
@pytest.mark.parametrize("marker", ["/", "_$folder$", ""])
def test_folder_markers_are_folders(url, marker, cloud, s3):
    cloud.objects = {f"d{marker}": b"", f"d/full{marker}": b"", f"d/empty{marker or '/'}": b""}
    cloud.objects |= {"d/full/a": b"a", "d/nothing": b""}
    (staged := StagedData(s3, Data(url).reference(s3), Path("staged").absolute())).restore()

    for root in (staged.path, Data(url).download("cache", s3)):
        folder = root / "d" if url == "s3://box" else root
        found = {
            str(path.relative_to(folder)): path.is_dir() or path.read_text() for path in folder.rglob("*")
        }
        assert found == {"full": True, "full/a": "a", "empty": True, "nothing": ""}
